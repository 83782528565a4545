apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
            - name: key
              secret: b25seSBmb3IgdGhlIGxhYiwgYW5kIG5vIHNlY3JldC4=
      - identity: {}
