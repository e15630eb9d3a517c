# Written by charts/generate.py. Edit the Python source instead.
{{ include "muster.crds" . }}
