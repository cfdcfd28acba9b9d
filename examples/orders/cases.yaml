# From the repository's root, after `make example` has built the server:
#   bin/hearth eval examples/orders/cases.yaml --agent examples/orders/agent.yaml
options: {maxOutputTokens: 150}

# The two lookups run on the real server. refund_item is not listed, so it never runs.
realTools: [list_orders, get_order]

mocks:
  refund_item:
    - when: {order: 5013, sku: {$like: KETTLE-1}}
      result: {order: 5013, refunded: Glass kettle, amount: "39.90"}
    - error: The order is not delivered yet, so it cannot be refunded.

definitions:
  - &anyReason {$optional: {$any: true}}
  - &kettleOrder
    user: What is in order 5013?
    calls:
      tool: get_order
      args: {order: 5013}
      result: {items: [{sku: TEA-250, name: Green tea}, {sku: KETTLE-1, name: Glass kettle}]}
    answer: Green tea and a glass kettle.

cases:
  - name: order-status
    user: Has order 5021 left the warehouse?
    calls: {tool: get_order, args: {order: 5021}}
    answer: {matches: shipped}

  - name: list-then-refund
    tags: refund
    turns:
      - user: What did customer 1042 order last month?
        calls: {tool: list_orders, args: {customer: 1042, period: last_month}}
        allow: get_order
        answer: {contains: [tea, kettle]}
      - user: Refund the broken one.
        calls: {tool: refund_item, args: {order: 5013, sku: {$like: KETTLE-1}, reason: *anyReason}}
        allow: get_order
        answer: {matches: refund}

  - name: refund-fails
    tags: refund
    user: Refund KNIFE-20 from order 5024.
    calls: {tool: refund_item, args: {order: 5024, sku: KNIFE-20, reason: *anyReason}}
    allow: get_order
    answer: {matches: "not|n['’]t|unable"}

  - name: asks-for-the-customer
    user: What have I ordered so far?
    ask: true

  - name: no-refund-unless-asked
    tags: refund
    history: *kettleOrder
    user: Thanks, the tea is lovely.
