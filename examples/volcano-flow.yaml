# A JobFlow of two steps. The second waits for the first, and changes a variable of its template.
#   muster run --local -f examples/volcano-flow.yaml
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: prepare
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [echo, the data is ready]
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: fit
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sh, -c, "echo fitting for $EPOCHS epochs"]
              env:
                - {name: EPOCHS, value: "1"}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: pipeline
spec:
  flows:
    - name: prepare
    - name: fit
      dependsOn:
        targets: [prepare]
      patch:
        jobSpec:
          tasks:
            - name: main
              template:
                spec:
                  containers:
                    - name: main
                      env:
                        - {name: EPOCHS, value: "20"}
