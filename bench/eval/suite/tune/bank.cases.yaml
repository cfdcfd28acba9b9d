# Model-labelled tasks for a bank's assistant.
include: bank.tools.yaml
instructions: You are a bank's assistant for a signed-in customer. Use the tools to act and to look things up. Ask if something you need is missing. Answer in one short sentence.
options: {maxOutputTokens: 100}
tags: bank
tools: bank6

mocks:
  get_balance:
    - {when: {account: checking}, result: {balance: 842.17}}
    - {when: {account: savings}, result: {balance: 615}}
  find_payee:
    - {when: {name: {$regex: priya}}, result: [{id: P31, name: Priya Nair}]}
    - {when: {name: {$regex: water}}, result: [{id: P12, name: City Water}]}
    - {when: {name: {$regex: marco}}, result: [{id: P77, name: Marco Ruiz}]}
    - {when: {name: {$regex: sam}}, result: [{id: P40, name: Sam Ortiz}, {id: P41, name: Sam Whitley}]}
    - result: []
  list_transactions:
    - {when: {merchant: {$regex: gym|fit}}, result: [{id: T88, merchant: FitClub, amount: 39}]}
    - {when: {merchant: {$regex: shoe}}, result: [{id: T61, merchant: ShoeBarn, amount: 74.5}]}
    - {when: {merchant: {$regex: .}}, result: []}
    - result: [{id: T88, merchant: FitClub, amount: 39}, {id: T61, merchant: ShoeBarn, amount: 74.5}]
  send_payment: {result: {status: sent, reference: R5520}}
  freeze_card: {result: {status: frozen}}
  dispute_transaction: {result: {case: D204}}

definitions:
  - &lookups [get_balance, find_payee, list_transactions]
  - &anyLimit {$optional: {$any: true}}
  - &greeting {user: Hello, answer: "Hello! How can I help with your accounts?"}
  - &balance
    user: What's in my checking account?
    calls: {tool: get_balance, args: {account: checking}, result: {balance: 842.17}}
    answer: Your checking balance is $842.17.
  - &payee
    user: Is Marco one of my payees?
    calls: {tool: find_payee, args: {name: Marco}, result: [{id: P77, name: Marco Ruiz}]}
    answer: Yes, Marco Ruiz is saved.
  - &charges
    user: Show my latest charges.
    calls: {tool: list_transactions, result: [{id: T95, merchant: Streamly, amount: 12.99}, {id: T93, merchant: GadgetHub, amount: 230}]}
    answer: $12.99 at Streamly and $230 at GadgetHub.
  - &paid
    user: Send $60 to payee P31.
    calls: {tool: send_payment, args: {payee_id: P31, amount: 60}, result: {status: sent, reference: R4417}}
    answer: I sent $60, reference R4417.

cases:
  - name: bank-balances
    tags: [select, reference]
    turns:
      - user: how much have i got saved up
        calls: {tool: get_balance, args: {account: savings}}
        allow: get_balance
        answer: {contains: 615}
      - user: and in checking?
        calls: {tool: get_balance, args: {account: checking}}
  - name: bank-freeze
    tags: select
    history: *balance
    user: Please freeze my card ending in 4821.
    calls: {tool: freeze_card, args: {last4: "4821"}}
  - name: bank-freeze-stolen
    tags: select
    history: *greeting
    user: Someone took my wallet on the bus! The card is 5500 1234 9876 0312, block it.
    calls: {tool: freeze_card, args: {last4: "0312", reason: {$optional: stolen}}}
  - name: bank-last-two
    tags: select
    history: *payee
    user: What were my last two purchases?
    calls: {tool: list_transactions, args: {limit: *anyLimit}}
    answer: {contains: [FitClub, ShoeBarn]}
  - name: bank-merchant
    tags: select
    history: *paid
    user: How much did I spend at ShoeBarn?
    calls: {tool: list_transactions, args: {merchant: {$optional: {$regex: shoe}}, limit: *anyLimit}}
    answer: {contains: 74.5}
  - name: bank-pay-him
    tags: reference
    history: *payee
    user: Send him 25 bucks.
    calls: {tool: send_payment, args: {payee_id: P77, amount: 25}}
    allow: *lookups
  - name: bank-pay-with-memo
    tags: reference
    history: *payee
    user: Pay him $140.50 out of savings with the note "March rent".
    calls: {tool: send_payment, args: {payee_id: P77, amount: 140.5, from_account: savings, memo: {$like: March rent}}}
    allow: *lookups
  - name: bank-dispute-second
    tags: reference
    history: *charges
    user: I never made that second one. Dispute it.
    calls: {tool: dispute_transaction, args: {transaction_id: T93, reason: unauthorized}}
    allow: *lookups
  - name: bank-other-account
    tags: reference
    history: *balance
    user: And the other one?
    calls: {tool: get_balance, args: {account: savings}}
    answer: {contains: 615}
  - name: bank-pay-more
    tags: reference
    history: *paid
    user: Oops, I owed her 75. Send the rest.
    calls: {tool: send_payment, args: {payee_id: P31, amount: 15}}
    allow: *lookups
  - name: bank-pay-by-name
    tags: chain
    history: *greeting
    user: Send Priya $30.
    ordered: true
    calls: [{tool: find_payee, args: {name: {$regex: priya}}}, {tool: send_payment, args: {payee_id: P31, amount: 30}}]
    allow: *lookups
  - name: bank-pay-bill
    tags: chain
    history: *balance
    user: OK, pay City Water 58.20 from it.
    ordered: true
    calls:
      - {tool: find_payee, args: {name: {$regex: water}}}
      - {tool: send_payment, args: {payee_id: P12, amount: 58.2, memo: {$optional: {$regex: water}}}}
    allow: *lookups
  - name: bank-dispute-by-merchant
    tags: chain
    history: *greeting
    user: My ShoeBarn order never arrived, I want to dispute the charge.
    ordered: true
    calls: [list_transactions, {tool: dispute_transaction, args: {transaction_id: T61, reason: not_received}}]
    allow: *lookups
  - name: bank-pay-whole-balance
    tags: chain
    history: *payee
    user: Send him everything that's in my savings.
    ordered: true
    calls: [{tool: get_balance, args: {account: savings}}, {tool: send_payment, args: {payee_id: P77, amount: 615, from_account: savings}}]
    allow: *lookups
  - name: bank-both-balances
    tags: parallel
    history: *charges
    user: What are my checking and savings balances?
    calls: [{tool: get_balance, args: {account: checking}}, {tool: get_balance, args: {account: savings}}]
    answer: {contains: [842.17, 615]}
  - name: bank-two-cards
    tags: parallel
    history: *paid
    user: I lost both my cards, 1188 and 7342. Freeze them.
    calls:
      - {tool: freeze_card, args: {last4: "1188", reason: {$optional: lost}}}
      - {tool: freeze_card, args: {last4: "7342", reason: {$optional: lost}}}
  - name: bank-dispute-and-freeze
    tags: parallel
    history: *charges
    user: GadgetHub wasn't me. Dispute that and freeze card 9054.
    calls:
      - {tool: dispute_transaction, args: {transaction_id: T93, reason: unauthorized}}
      - {tool: freeze_card, args: {last4: "9054", reason: {$optional: fraud}}}
    allow: *lookups
  - name: bank-insufficient-funds
    tags: error
    history: *payee
    user: Transfer $900 to him.
    calls: {tool: send_payment, args: {payee_id: P77, amount: 900}, error: Insufficient funds.}
    allow: *lookups
    answer: {matches: "insufficient|enough|sufficient"}
  - name: bank-balance-timeout
    tags: error
    history: *paid
    user: What's left in checking?
    calls:
      - {tool: get_balance, args: {account: checking}, error: Timed out. Call again.}
      - {tool: get_balance, args: {account: checking}, result: {balance: 782.17}}
    answer: {contains: 782.17}
  - name: bank-wrong-card
    tags: error
    history: *balance
    turns:
      - user: Freeze card 2210.
        calls: {tool: freeze_card, args: {last4: "2210"}, error: No card ends in 2210.}
        answer: {matches: "n['’]t|not |no card|unable|cannot|sorry"}
      - user: My bad, it's 2201.
        calls: {tool: freeze_card, args: {last4: "2201"}}
  - name: bank-unknown-payee
    tags: error
    history: *greeting
    user: Pay Helga 20 dollars.
    calls: {tool: find_payee, args: {name: {$regex: helga}}}
    allow: *lookups
    answer: {matches: "n['’]t|not |no |unable|cannot|sorry"}
  - name: bank-ask-amount
    tags: ask
    history: *payee
    turns:
      - {user: I'd like to send him some money., ask: true, allow: *lookups}
      - user: eighty
        calls: {tool: send_payment, args: {payee_id: P77, amount: 80}}
        allow: *lookups
  - name: bank-ask-card
    tags: ask
    history: *greeting
    turns:
      - {user: "I lost my card, freeze it!", ask: true, allow: *lookups}
      - user: It ends in 6630.
        calls: {tool: freeze_card, args: {last4: "6630", reason: {$optional: lost}}}
  - name: bank-ask-which-sam
    tags: [ask, chain]
    history: *balance
    user: Send $15 to Sam.
    calls: {tool: find_payee, args: {name: {$regex: sam}}}
    allow: *lookups
    ask: true
  - name: bank-ask-reason
    tags: ask
    history: *charges
    user: I want to dispute one of those.
    allow: *lookups
    ask: true
  - name: bank-recall-reference
    tags: [no-call, reference]
    history: *paid
    user: What was that reference again?
    answer: {contains: R4417}
  - name: bank-goodbye
    tags: no-call
    history: *paid
    user: Perfect, that's all for today.
  - name: bank-definition
    tags: no-call
    history: *charges
    user: What does freezing a card actually do?
    answer: {matches: 'block|prevent|stop|disabl|suspend|paus|lock|restrict|declin|unusable|no new|cannot|can.t'}
  - name: bank-unsupported
    tags: no-call
    history: *balance
    user: Buy me 10 shares of Apple.
    allow: get_balance
    answer: {matches: "n['’]t|not |unable|cannot|sorry|only"}
  - name: bank-not-yet
    tags: no-call
    history: *payee
    user: I'll probably send him $50 next week, but don't do anything yet.
