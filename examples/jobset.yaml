# Two steps. The first writes a file to a claim, and then two Jobs of two pods each read it.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: steps
spec:
  failurePolicy:
    maxRestarts: 2
  coordinator:
    replicatedJob: train
  volumeClaimPolicies:
    - templates:
        - metadata: {name: data}
          spec:
            accessModes: [ReadWriteMany]
            resources:
              requests: {storage: 1Gi}
  replicatedJobs:
    - name: fetch
      template:
        spec:
          template:
            spec:
              containers:
                - name: main
                  image: python:3.12-slim
                  command: [sh, -c, "echo 1000 rows > /data/set"]
                  volumeMounts: [{name: data, mountPath: /data}]
                  resources:
                    requests: {cpu: 100m}
    - name: train
      replicas: 2
      dependsOn: [{name: fetch, status: Complete}]
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: python:3.12-slim
                  command:
                    - sh
                    - -c
                    - echo "index $JOB_COMPLETION_INDEX has $(cat /data/set) and reports to $HEAD"
                  env:
                    - name: HEAD
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/coordinator']"}
                  volumeMounts: [{name: data, mountPath: /data}]
                  resources:
                    requests: {cpu: 100m}
