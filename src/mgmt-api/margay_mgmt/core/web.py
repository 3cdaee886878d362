"""What nginx and the API agree on."""

# Under STATE/mgmt. Only the API's user and nginx's can reach it.
FOLDER = "web"
SOCKET = "api.sock"
# In that folder: the chain that nginx serves, without its key.
SERVED = "served.pem"
# In that folder: second names of the files that nginx is to send, and the address by which the API names them.
LOANS = "loans"
LOAN_PREFIX = "/_loan/"
# In STATE/mgmt: the chain and key that an administrator sent. The launcher hands them to nginx.
UPLOADED = "console-certificate.pem"
# nginx replaces whatever the client sent under this name.
CLIENT_HEADER = "X-Margay-Client"
