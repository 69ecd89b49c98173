# Seven points of presence on three continents, and a head office. The first node gets the results.
latency: rtt.csv
nodes:
  - {name: frankfurt}
  - {name: tokyo, labels: {role: pop}}
  - {name: osaka, labels: {role: pop}}
  - {name: seoul, labels: {role: pop}}
  - {name: singapore, labels: {role: pop}, uplink: 2Mbit}
  - {name: oregon, labels: {role: pop}}
  - {name: virginia, labels: {role: pop}}
  - {name: london, labels: {role: pop}}
