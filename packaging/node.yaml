# The node's settings. Each key is a flag of `weir node`; see `weir node --help`.
# After a change, run: systemctl restart weir

# Both of these count only at the first start. The name defaults to the host name.
# Without a token from `weir token`, the node founds a new overlay.
#name: fra
#join: TOKEN

# Sources pick their nodes by label.
#label: {role: pop}

# Other nodes reach this one here, by TCP and UDP. Behind NAT, set outbound-only instead.
#listen: ":7400"
#advertise: fra.example.com:7400
#outbound-only: true

# The API, the dashboard and the metrics.
#http: 127.0.0.1:7401

# Queries may read and write only in these folders, and relative paths start at the first.
# The user weir needs permission too. For Debian's logs: usermod -aG adm weir
# To write outside /srv/weir, also add ReadWritePaths= with: systemctl edit weir
allow-path:
  - /srv/weir
#  - /var/log/nginx

# The most that queries may use.
#cpu: 0.5
#uplink: 2Mbit
#spool: 1GB
