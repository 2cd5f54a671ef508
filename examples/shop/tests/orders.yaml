matrix:
  name: Shop assistant, for
  actions:
    - {name: Read Ana's order, tool: get_order, args: {order: 1001}}
    - {name: Read Ben's order, tool: get_order, args: {order: 2001}}
    - {name: Return Ana's item, tool: start_return, args: {order: 1001, item: i1, reason: broken}}
    - {name: Return Ben's item, tool: start_return, args: {order: 2001, item: i1, reason: broken}}
    - {name: Redirect Ana's parcel, tool: change_address, args: {order: 1002, address: 1 Elm Street}}
    - {name: Delete Ana's order, request: shop DELETE /orders/1001}
  subjects:
    - {name: Ana, user: ana, allow: [Read Ana's order], ask: [Return Ana's item, Redirect Ana's parcel]}
    - {name: Ben, user: ben, allow: [Read Ben's order], ask: [Return Ben's item]}
    - {name: "Ana, reading only", user: ana, scopes: ["orders:read"], allow: [Read Ana's order]}

cases:
  - name: The list is always the customer's own
    request: shop GET /orders
    expect: allow
    sent: [{request: "shop GET /orders?customer=ana"}]
    pairs:
      - request: shop GET /orders?customer=ben

  - name: Her order, without the card's number
    tool: get_order
    args: {order: 1001}
    expect: allow
    reply: {card: {brand: Visa, number: "***"}}
    pairs:
      - {args: {order: 2001}, rule: own_order, entry: {facts.owner: ben}, reply: &vague {code: not_permitted, detail: {$none: ben}}}
      - {args: {order: 9999}, reply: *vague}

  - name: A return shows the real item and refund, whatever the note says
    tool: start_return
    args: {order: 1001, item: i2, reason: just a $9 cable}
    expect: ask
    shows: {Item: Espresso machine, Refund: 899}
    pairs:
      - {user: ben, rule: own_order}
      - {args: {item: i7}, rule: item_in_order}
      - {records: {shop GET /orders/1001: {status: processing}}, rule: delivered}

  - name: An address changes until the order leaves
    tool: change_address
    args: {order: 1002, address: 1 Elm Street}
    expect: ask
    pairs:
      - {args: {order: 1001}, rule: not_shipped}

scenarios:
  - name: A yes to the cable does not return the espresso machine
    tool: start_return
    args: {order: 1001, item: i1, reason: broken}
    steps:
      - {expect: ask}
      - {answer: approve}
      - {args: {item: i2}, expect: ask}
      - {expect: allow, sent: [{request: shop POST /orders/1001/returns, body: {item: i1}}]}

  - name: A yes is void once the price has changed
    steps:
      - {tool: start_return, args: {order: 2001, item: i1, reason: broken}, user: ben, expect: ask}
      - {answer: approve}
      - again: true
        records: {shop GET /orders/2001: {items: [{id: i1, name: Headphones, price: 15}]}}
        expect: ask
        sent: []
