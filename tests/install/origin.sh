#!/bin/sh
# Serves https://localhost:PORT/ under a root of its own, FOLDER/root.pem, which exists once the certificates are made.
# Usage: origin.sh FOLDER PORT
set -eu
mkdir -p "$1"
cd "$1"

certify() { openssl req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@" 2>>openssl.log; }

certify -subj '/CN=Origin root' -keyout root.key -out new-root.pem -addext keyUsage=critical,keyCertSign
certify -subj /CN=localhost -keyout key.pem -out cert.pem -CA new-root.pem -CAkey root.key \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE
mv new-root.pem root.pem
exec openssl s_server -quiet -www -accept "127.0.0.1:$2" -cert cert.pem -key key.pem
