# Four sites. One path slows down after 6 seconds, and another breaks after 10.
defaults: {rtt: 40ms}
nodes:
  - {name: noc}
  - {name: paris, labels: {role: edge}}
  - {name: madrid, labels: {role: edge}}
  - {name: oslo, labels: {role: edge}}
events:
  - {at: 6s, between: [paris, madrid], rtt: 400ms}
  - {at: 10s, between: [oslo, madrid], state: down}
