# Written by charts/generate.py. Edit the Python source instead.
apiVersion: v2
name: muster
description: One controller that queues, places and runs ML batch jobs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
