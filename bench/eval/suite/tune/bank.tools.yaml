# A retail bank.
toolSets:
  bank6:
    - {name: get_balance, description: Get an account's balance., parameters: {type: object, properties: {account: {type: string, enum: [checking, savings]}}, required: [account]}}
    - {name: list_transactions, description: "List recent card transactions, newest first.", parameters: {type: object, properties: {merchant: {type: string}, limit: {type: integer, default: 5}}}}
    - {name: find_payee, description: Find saved payees and their ids., parameters: {type: object, properties: {name: {type: string}}, required: [name]}}
    - {name: send_payment, description: Pay a saved payee., parameters: {type: object, properties: {payee_id: {type: string}, amount: {type: number}, from_account: {type: string, enum: [checking, savings], default: checking}, memo: {type: string}}, required: [payee_id, amount]}}
    - {name: freeze_card, description: Freeze a card., parameters: {type: object, properties: {last4: {type: string, description: Last four digits}, reason: {type: string, enum: [lost, stolen, fraud]}}, required: [last4]}}
    - {name: dispute_transaction, description: Dispute a card transaction., parameters: {type: object, properties: {transaction_id: {type: string}, reason: {type: string, enum: [duplicate, unauthorized, not_received]}}, required: [transaction_id, reason]}}
