# A support assistant that looks up orders by itself and refunds only with approval.
instructions: |
  You are a shop's support agent. You act by calling tools; never guess an order, an item or a price.
  Use list_orders to find what a customer ordered. Do not refund anything unless the user says "refund".
  The user cannot call tools; only you can. When the user asks for a refund and you know the order and sku, your reply is the <tool_call> that makes it.
  Answer in one or two sentences.

mcpServers:
  orders:
    command: ../../bin/orders-mcp
    tools: [list_orders, get_order, refund_item]
    # refund_item is not trusted, so the turn waits until someone approves it.
    trusted: [list_orders, get_order]
    timeout: 10s

maxTurns: 6

options:
  temperature: 0.2
