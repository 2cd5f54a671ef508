# The shop's assistant.
version: 1
services:
  shop:
    url: https://shop.example/api # fixed
    auth: bearer
    tools:
      my_orders:
        request: GET /orders
        query: [page]
        set: {query.customer: user.id}
        scope: orders:read
      get_order:
        request: GET /orders/{order}
        scope: orders:read
        resource: order/{order}
        lookup: GET /orders/{order}
        when: record.customer_id == user.id
        mask: [card.number]
      start_return:
        request: POST /orders/{order}/returns
        body: {item: string, reason: string}
        scope: returns:create
        resource: order/{order}
        lookup: GET /orders/{order}
        when:
          own_order: record.customer_id == user.id
          delivered: record.status == "delivered"
        ask: true
        show:
          Order: record.id
          Item: record.items.filter(i, i.id == args.item)[0].name
          Refund: record.items.filter(i, i.id == args.item)[0].price
        log: {owner: record.customer_id}
users:
  ana: {department: finance}
roles:
  customer: {when: "true", scopes: ["orders:read", "returns:create"]}
agents:
  shop-assistant: {scopes: ["orders:read", "returns:create"]}
shell:
  approval: dangerous
