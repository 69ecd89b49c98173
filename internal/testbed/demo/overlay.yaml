# Seven points of presence and a head office. The round trips are made up, but like those between such cities.
latency: rtt.csv
nodes:
  - {name: frankfurt}
  - {name: london, labels: {role: pop}}
  - {name: virginia, labels: {role: pop}}
  - {name: mumbai, labels: {role: pop, shop: open}, uplink: 10Mbit}
  - {name: singapore, labels: {role: pop}}
  - {name: sydney, labels: {role: pop}}
  - {name: seoul, labels: {role: pop}}
  - {name: tokyo, labels: {role: pop}}
