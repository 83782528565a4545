apiVersion: v2
name: manifests
description: Plain manifests, which Nodeyard has installed as a release.
version: 1.0.0
