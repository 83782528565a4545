# A CA, and a certificate for each role and host, under Kubespray's names.
mkdir -p /etc/ssl/etcd/ssl
cd /etc/ssl/etcd/ssl
new="openssl req -x509 -newkey rsa:2048 -noenc -days 36500"
$new -subj /CN=etcd-ca -keyout ca-key.pem -out ca.pem
for stem in member-${name} admin-${name} node-${client}; do
    $new -subj "/CN=etcd-$stem" -keyout "$stem-key.pem" -out "$stem.pem" -CA ca.pem -CAkey ca-key.pem \
        -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth,serverAuth \
        -addext subjectAltName=DNS:localhost,DNS:${name},IP:${address},IP:127.0.0.1,IP:::1
done
chown -R etcd:root /etc/ssl/etcd
chmod 700 .
