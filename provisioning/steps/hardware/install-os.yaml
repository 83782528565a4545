version: "0.1"
name: nodeyard-install-os
global_timeout: {{ .timeout }}
tasks:
  - name: install
    worker: "{{ .device_1 }}"
    volumes:
      - /dev:/dev
    actions:
      - name: write the image
        image: quay.io/tinkerbell/actions/image2disk:latest
        timeout: {{ .timeout }}
        environment:
          DEST_DISK: "{{ .disk }}"
          IMG_URL: "{{ .image_url }}"
          COMPRESSED: "{{ .compressed }}"
      - name: point cloud-init at the stack
        image: quay.io/tinkerbell/actions/writefile:latest
        timeout: 90
        environment:
          DEST_DISK: "{{ .root_partition }}"
          FS_TYPE: "{{ .root_filesystem }}"
          DEST_PATH: /etc/cloud/cloud.cfg.d/10_tinkerbell.cfg
          UID: "0"
          GID: "0"
          MODE: "0600"
          DIRMODE: "0755"
          CONTENTS: |
            datasource_list: [Ec2]
            datasource:
              Ec2:
                metadata_urls: ["{{ .metadata_url }}"]
                strict_id: false
      - name: make cloud-init look there
        image: quay.io/tinkerbell/actions/writefile:latest
        timeout: 90
        environment:
          DEST_DISK: "{{ .root_partition }}"
          FS_TYPE: "{{ .root_filesystem }}"
          DEST_PATH: /etc/cloud/ds-identify.cfg
          UID: "0"
          GID: "0"
          MODE: "0600"
          DIRMODE: "0755"
          CONTENTS: |
            datasource: Ec2
      # waitdaemon reports success first. A bare reboot would end the agent before it could.
      - name: reboot
        image: ghcr.io/jacobweinstock/waitdaemon:latest
        timeout: 90
        pid: host
        command: ["sh", "-c", "sync; echo b > /proc/sysrq-trigger"]
        environment:
          IMAGE: alpine
          WAIT_SECONDS: "10"
        volumes:
          - /var/run/docker.sock:/var/run/docker.sock
