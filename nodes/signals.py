from django.dispatch import Signal

# Sent with `items` before a user changes or deletes them. A receiver blocks the change by raising a Refusal.
# This lets `provisioning` protect a node that a run is using, without `nodes` importing `provisioning`.
about_to_change = Signal()
