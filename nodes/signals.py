from django.dispatch import Signal

# Sent with `instance` before a user changes or deletes it. A receiver objects by raising a Refusal:
# that is how `provisioning` protects a node that a run is working on, without `nodes` knowing of runs.
about_to_change = Signal()
