# The settings of both daemons. /usr/share/doc/thalweg/docs/settings.md lists them all.
execution.checkpointing.dir: /var/lib/thalweg/checkpoints
taskmanager.numberOfTaskSlots: 4
