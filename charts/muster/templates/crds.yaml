# Written by charts/generate.py. Edit src/muster/formats instead.
{{ include "muster.crds" . }}
