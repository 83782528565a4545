site_name: Nodeyard
site_description: Nodeyard manages Kubernetes nodes over SSH, from bare metal to the edge.
site_dir: build/manual
use_directory_urls: false # so that the built pages also open without a web server

theme:
  name: readthedocs
  highlightjs: false # it would be loaded from another site
  navigation_depth: 2
extra_css: [manual.css]

# `mkdocs build --strict` fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Start here:
      - tutorial.md
      - concepts.md
      - troubleshooting.md
  - Guides:
      - guides/set-up.md
      - guides/import.md
      - guides/adopt.md
      - guides/take-over.md
      - guides/create-cluster.md
      - guides/add-workers.md
      - guides/labels-and-taints.md
      - guides/fleet-in-git.md
      - guides/edge-site.md
      - guides/add-ons.md
      - guides/scripts.md
      - guides/drain.md
      - guides/remove-worker.md
      - guides/replace-worker.md
      - guides/replace-control-plane.md
      - guides/upgrade.md
      - guides/patch.md
      - guides/rotate-ssh-key.md
      - guides/drift.md
      - guides/certificates-and-reboots.md
      - guides/etcd-backup.md
      - guides/recover.md
      - guides/etcd-full.md
      - guides/etcd-layout.md
      - guides/nodeyard-backup.md
      - guides/cloud-init.md
      - guides/tinkerbell.md
  - Reference:
      - reference/workflows.md
      - pages.md
      - command-line.md
      - api.md
      - webhooks.md
  - Nodes:
      - workflows.md
      - configure.md
      - hosts.md
      - scripts.md
      - verification.md
      - ssh.md
      - openyurt.md
      - k3s.md
      - hardware.md
      - provisioning.md
      - wiping.md
      - import.md
      - fleet-file.md
  - Clusters:
      - clusters.md
      - take-over.md
      - add-ons.md
      - live-state.md
      - etcd.md
      - snapshots.md
      - recovery.md
      - drift.md
      - maintenance.md
      - patching.md
  - Running Nodeyard:
      - install.md
      - operations.md
      - monitoring.md
      - backup.md
      - teams.md
      - security.md
      - performance.md
      - tested.md
  - Developing Nodeyard:
      - architecture.md
      - adding-a-workflow.md
      - testing.md
      - lab.md
