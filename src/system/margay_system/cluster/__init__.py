"""Scale-out: a node's announcement by BGP or VRRP follows its health, and other nodes' segments are passed on."""
