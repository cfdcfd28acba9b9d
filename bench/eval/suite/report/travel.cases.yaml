# Model-labelled tasks for a travel agency's assistant.
include: travel.tools.yaml
instructions: You are a travel agency's assistant. Use the tools to act and to look things up. Ask if something you need is missing. Answer in one short sentence.
options: {maxOutputTokens: 100}
tags: travel
tools: travel5

mocks:
  search_flights: {result: [{id: F210, departs: "07:15", price: 189}, {id: F544, departs: "18:40", price: 126}]}
  list_bookings: {result: [{code: QX7RT, to: Lisbon}, {code: BM2KD, to: Oslo}]}
  book_flight: {result: {code: ZP9WA}}
  cancel_booking: {result: {status: cancelled, refund: 142}}
  add_bags: {result: {fee: 35}}

definitions:
  - &lookups [list_bookings]
  - &madrid {$regex: '^mad'}
  - &rome {$regex: 'rom|fco|cia'}
  - &inability {matches: "n['’]t|not |no |unable|cannot|sorry|only"}
  - &greeting {user: Good morning., answer: "Good morning! Where would you like to go?"}
  - &flights
    user: Flights from Madrid to Rome on 12 May 2031?
    calls:
      tool: search_flights
      args: {origin: Madrid, destination: Rome, date: 2031-05-12}
      result: [{id: F301, departs: "08:05", price: 140}, {id: F377, departs: "19:30", price: 95}]
    answer: There's one at 08:05 for $140 and one at 19:30 for $95.
  - &bookings
    user: What trips do I have?
    calls: {tool: list_bookings, result: [{code: QX7RT, to: Lisbon}, {code: BM2KD, to: Oslo}]}
    answer: You're booked to Lisbon and to Oslo.
  - &booked
    user: Book flight F820 for Dana Kim.
    calls: {tool: book_flight, args: {flight_id: F820, passenger: Dana Kim}, result: {code: HT4LN}}
    answer: Booked, your code is HT4LN.

cases:
  - name: travel-search-then-book
    tags: [select, reference]
    turns:
      - user: I need to get from Boston to Denver on March 3rd, 2031.
        calls: {tool: search_flights, args: {origin: {$regex: '^bos'}, destination: {$regex: '^den'}, date: 2031-03-03}}
        answer: {matches: '126|189|7:15|F210|two'}
      - user: Book the morning one for Lee Novak.
        calls: {tool: book_flight, args: {flight_id: F210, passenger: {$like: Lee Novak}}}
  - name: travel-search-options
    tags: select
    history: *booked
    user: Any direct business class flights Paris to Tokyo on 2031-09-20?
    calls:
      tool: search_flights
      args: {origin: {$regex: 'par|cdg'}, destination: {$regex: 'tokyo|tyo|hnd|nrt'}, date: 2031-09-20, cabin: business, nonstop: true}
  - name: travel-cancel-by-code
    tags: select
    history: *greeting
    user: Please cancel JW5PE. How much do I get back?
    calls: {tool: cancel_booking, args: {code: JW5PE}}
    allow: *lookups
    answer: {contains: 142}
  - name: travel-return-flight
    tags: reference
    history: *flights
    user: And coming back on the 16th?
    calls: {tool: search_flights, args: {origin: *rome, destination: *madrid, date: 2031-05-16}}
  - name: travel-book-cheaper
    tags: reference
    history: *flights
    user: I'll take the cheaper one, name is Omar Haddad.
    calls: {tool: book_flight, args: {flight_id: F377, passenger: {$like: Omar Haddad}}}
  - name: travel-bags-on-it
    tags: reference
    history: *booked
    user: She's bringing two suitcases, add them.
    calls: {tool: add_bags, args: {code: HT4LN, count: 2}}
    allow: *lookups
  - name: travel-cancel-norway
    tags: reference
    history: *bookings
    user: Cancel the Norway one.
    calls: {tool: cancel_booking, args: {code: BM2KD}}
    allow: *lookups
  - name: travel-bag-by-city
    tags: chain
    history: *greeting
    user: Add a checked bag to my Lisbon trip.
    ordered: true
    calls: [{tool: list_bookings, args: {}}, {tool: add_bags, args: {code: QX7RT, count: 1}}]
    allow: *lookups
  - name: travel-search-and-book
    tags: chain
    history: *greeting
    user: Book the cheapest Dublin to Vienna flight on 2031-06-02 for Ana Silva, aisle seat.
    ordered: true
    calls:
      - {tool: search_flights, args: {origin: {$regex: '^dub'}, destination: {$regex: '^vie'}, date: 2031-06-02}}
      - {tool: book_flight, args: {flight_id: F544, passenger: {$like: Ana Silva}, seat: aisle}}
  - name: travel-book-with-bag
    tags: chain
    history: *flights
    user: Put Mei Tan on the 08:05 with one checked bag.
    ordered: true
    calls:
      - {tool: book_flight, args: {flight_id: F301, passenger: {$like: Mei Tan}}}
      - {tool: add_bags, args: {code: ZP9WA, count: 1}}
    allow: *lookups
  - name: travel-two-passengers
    tags: parallel
    history: *booked
    user: Same flight for Joon Kim and Ella Kim too.
    calls:
      - {tool: book_flight, args: {flight_id: F820, passenger: {$like: Joon Kim}}, result: {code: HT5AB}}
      - {tool: book_flight, args: {flight_id: F820, passenger: {$like: Ella Kim}}, result: {code: HT6CD}}
    allow: *lookups
  - name: travel-bag-on-each
    tags: parallel
    history: *bookings
    user: One extra bag on each, please.
    calls: [{tool: add_bags, args: {code: QX7RT, count: 1}}, {tool: add_bags, args: {code: BM2KD, count: 1}}]
    allow: *lookups
  - name: travel-not-refundable
    tags: error
    history: *booked
    user: Hmm, cancel that.
    calls: {tool: cancel_booking, args: {code: HT4LN}, error: This fare cannot be cancelled.}
    allow: *lookups
    answer: {matches: "n['’]t|not |non-|unable|cannot|sorry"}
  - name: travel-sold-out
    tags: error
    history: *flights
    user: Book Ivo Petrov on the evening flight, or the morning one if it's full.
    ordered: true
    calls:
      - {tool: book_flight, args: {flight_id: F377, passenger: {$like: Ivo Petrov}}, error: Sold out.}
      - {tool: book_flight, args: {flight_id: F301, passenger: {$like: Ivo Petrov}}}
  - name: travel-service-unavailable
    tags: error
    history: *bookings
    user: Add 3 bags for Lisbon.
    calls:
      - {tool: add_bags, args: {code: QX7RT, count: 3}, error: Temporary failure; nothing was added. Try again now.}
      - {tool: add_bags, args: {code: QX7RT, count: 3}}
    allow: *lookups
  - name: travel-ask-date
    tags: ask
    history: *greeting
    turns:
      - {user: I'm looking for a flight from Berlin to Athens., ask: true}
      - user: July 9, 2031
        calls: {tool: search_flights, args: {origin: {$regex: '^ber'}, destination: {$regex: '^ath'}, date: 2031-07-09}}
  - name: travel-ask-passenger
    tags: ask
    history: *flights
    user: Book the early one.
    allow: *lookups
    ask: true
  - name: travel-recall-code
    tags: [no-call, reference]
    history: *booked
    user: Say the code again?
    answer: {contains: HT4LN}
  - name: travel-price-difference
    tags: [no-call, reference]
    history: *flights
    user: How much would I save with the later one?
    answer: {contains: 45}
  - name: travel-unsupported
    tags: no-call
    history: *bookings
    user: Can you reserve a hotel in Lisbon for me too?
    answer: *inability

  - name: travel36-delay
    tags: [select, tools36]
    tools: travel36
    history: *greeting
    user: Is LH438 running late?
    calls: {tool: get_flight_status, args: {flight_number: {$like: LH438}}, result: {delay_minutes: 50}}
    answer: {contains: 50}
  - name: travel36-suitcase
    tags: [select, tools36]
    tools: travel36
    history: *greeting
    user: My suitcase never showed up on the belt. The sticker says 774102.
    calls: {tool: report_lost_bag, args: {tag_number: "774102"}}
    allow: *lookups
  - name: travel36-hotel-reviews
    tags: [chain, tools36]
    tools: travel36
    history: *greeting
    user: What do guests say about the Hotel Astra in Prague?
    ordered: true
    calls:
      - {tool: search_hotels, args: {city: {$regex: prague}}, result: [{id: H18, name: Bellevue}, {id: H52, name: Astra}]}
      - {tool: get_hotel_reviews, args: {hotel_id: H52}}
  - name: travel36-time-and-weather
    tags: [parallel, tools36]
    tools: travel36
    history: *greeting
    user: What time is it in Seoul, and what's the weather going to be there?
    calls:
      - {tool: get_local_time, args: {city: {$regex: seoul}}, result: {time: "17:20"}}
      - {tool: get_forecast, args: {city: {$regex: seoul}, days: {$optional: {$any: true}}}, result: {summary: rain}}
  - name: travel36-ask-email
    tags: [ask, tools36]
    tools: travel36
    history: *greeting
    user: Email my itinerary to my sister.
    allow: *lookups
    ask: true
  - name: travel36-small-talk
    tags: [no-call, tools36]
    tools: travel36
    history: *greeting
    user: Nowhere yet, I'm just daydreaming over coffee.

  - name: travel120-parking
    tags: [select, tools120]
    tools: travel120
    history: *greeting
    user: Reserve parking at Gatwick for 6 days.
    calls: {tool: book_parking, args: {airport: {$regex: 'gatwick|lgw'}, days: 6}}
  - name: travel120-adapter
    tags: [select, tools120]
    tools: travel120
    history: *greeting
    user: Check which adapter I need to charge my laptop in Brazil.
    calls: {tool: get_plug_type, args: {country: {$regex: '^br'}}, result: {plug: Type N}}
    answer: {matches: '\bN\b'}
  - name: travel120-delete-alert
    tags: [chain, tools120]
    tools: travel120
    history: *greeting
    user: Get rid of my fare alert for Cairo.
    ordered: true
    calls:
      - {tool: list_price_alerts, result: [{id: A6, to: Lima}, {id: A14, to: Cairo}]}
      - {tool: delete_price_alert, args: {alert_id: A14}}
  - name: travel120-german
    tags: [select, tools120]
    tools: travel120
    history: *greeting
    user: Wann läuft mein Reisepass ab?
    calls: {tool: get_passport_expiry, result: {expires: 2034-02-17}}
    allow: [{tool: get_profile, result: {tier: silver}}]
    answer: {contains: 2034}
