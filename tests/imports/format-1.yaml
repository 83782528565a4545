kind: NodeyardInventory
version: 1
clusters:
- name: shops
  kubelet_args: {max-pods: '42'}
  yurthub_version: v1.7.0
  requires_approval: true
credentials:
- name: deploy-shops
  username: deploy
  networks: [192.0.2.0/24]
  clusters: [shops]
jump_hosts:
- {name: gate, address: 192.0.2.1, port: 22, credential: deploy-shops, via: null, host_key: ''}
nodes:
- name: shop-1
  address: 192.0.2.21
  port: 2222
  credential: deploy-shops
  via: gate
  cluster: shops
  kubernetes_name: shop-1
  role: worker
  mode: edge
  pool: north
  labels: {rack: a1}
  taints: []
hardware:
- name: shop-2
  stack: dc
  upstream_name: shop-2
  interfaces:
  - {mac: '52:54:00:00:00:22', ip: 192.0.2.22, netmask: 255.255.255.0}
  disks: [/dev/sda]
  uefi: true
