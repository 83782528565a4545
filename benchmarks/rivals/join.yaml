# What a team would write for these hosts: the same ends as Nodeyard's join, with no facts gathered.
- hosts: workers
  become: true
  gather_facts: false
  strategy: free
  tasks:
    - name: Look for an earlier join
      ansible.builtin.stat: {path: /etc/kubernetes/kubelet.conf}
      register: joined
    - name: Check kubeadm's version
      ansible.builtin.command: kubeadm version -o short
      changed_when: false
    - name: Load modules at boot
      ansible.builtin.copy: {dest: /etc/modules-load.d/kubernetes.conf, content: "overlay\nbr_netfilter\n", mode: "644"}
    - name: Forward at boot
      ansible.builtin.copy: {dest: /etc/sysctl.d/90-kubernetes.conf, content: "net.ipv4.ip_forward = 1\n", mode: "644"}
      register: sysctls
    - name: Forward now
      ansible.builtin.command: sysctl -w net.ipv4.ip_forward=1
      when: sysctls.changed
    - name: Use systemd's cgroups
      ansible.builtin.replace: {path: /etc/containerd/config.toml, regexp: SystemdCgroup = false, replace: SystemdCgroup = true}
    - name: Run containerd
      ansible.builtin.systemd_service: {name: containerd, enabled: true, state: started}
    - name: Start the kubelet at boot
      ansible.builtin.systemd_service: {name: kubelet, enabled: true}
    - name: Make a token
      ansible.builtin.command: kubeadm token create --ttl 15m --print-join-command
      delegate_to: control_plane
      register: token
      when: not joined.stat.exists
    - name: Join
      ansible.builtin.command: "{{ token.stdout }}"
      when: not joined.stat.exists
    - name: Wait until it is Ready
      ansible.builtin.command: >-
        kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for condition=Ready --timeout 300s node/{{ inventory_hostname }}
      delegate_to: control_plane
      changed_when: false
