# Bash reads this before a script, and after a login shell's profile, which may have set PATH anew.
[ -z "$MUSTER_SLURM_BASH_ENV" ] || . "$MUSTER_SLURM_BASH_ENV"
[[ :$PATH: == *:"${BASH_SOURCE%/*}/bin":* ]] || PATH=${BASH_SOURCE%/*}/bin:$PATH
