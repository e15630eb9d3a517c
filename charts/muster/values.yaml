# Written by charts/generate.py. Edit the Python source instead.
# These are the defaults. An upgrade keeps each value that it is not given; null resets one.

## For `helm template`, if `muster install --crds-only` looks after the CRDs.
# skipCrds: false

## Required: an image that you built from muster's Dockerfile.
# image: ''

# imagePullPolicy: IfNotPresent

## Such as [{name: my-registry}].
# imagePullSecrets: []

## One leads, and all serve the webhook.
# replicas: 2

# resources:
#   requests:
#     cpu: 500m
#     memory: 512Mi

# nodeSelector: {}

# tolerations: []

# priorityClassName: ''

## The controller's configuration file, ClearML's queues included: docs/controller.md.
# config: {}

## Files to put beside it, by name, such as a pod template for ClearML.
# files: {}

## A Secret in muster's namespace with the CLEARML_* variables, if any.
# clearmlSecret: clearml

## A Secret in muster's namespace whose `url` names PostgreSQL, if any.
# historySecret: muster-history

## If true, an upgrade keeps no value that it is not given, as GitOps needs.
# resetValues: false
