# A head office, and three shops on thin mobile links.
defaults: {rtt: 80ms}
nodes:
  - {name: hq}
  - {name: leeds, labels: {role: shop}, uplink: 64kbit}
  - {name: york, labels: {role: shop}, uplink: 64kbit}
  - {name: hull, labels: {role: shop}, uplink: 64kbit}
