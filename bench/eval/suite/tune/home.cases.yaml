# Model-labelled tasks for a home assistant.
include: home.tools.yaml
instructions: You control a smart home. Use the tools to act and to look things up. Ask if something you need is missing. Answer in one short sentence.
options: {maxOutputTokens: 100}
tags: home
tools: home5

mocks:
  list_devices:
    - {when: {room: {$regex: kitchen}}, result: [{id: L4, name: Kitchen ceiling}, {id: S2, name: Kitchen leak sensor}]}
    - {when: {room: {$regex: bed}}, result: [{id: L7, name: Bedside lamp}, {id: W3, name: Bedroom window}]}
    - {when: {room: {$regex: living}}, result: [{id: L1, name: Floor lamp}, {id: L2, name: Reading lamp}]}
    - {when: {room: {$regex: hall}}, result: [{id: L9, name: Hall light}]}
    - {when: {room: {$regex: .}}, error: "Unknown room. Rooms: kitchen, bedroom, living room, hall."}
    - result: {L1: Floor lamp, L2: Reading lamp, L4: Kitchen ceiling, L7: Bedside lamp, L9: Hall light, S2: Kitchen leak sensor, W3: Bedroom window}
  get_device:
    - {when: {device_id: L1}, result: {power: true, brightness: 80}}
    - {when: {device_id: L2}, result: {power: true, brightness: 35}}
    - {when: {device_id: W3}, result: {open: true, since: "14:20"}}
    - {when: {device_id: {$oneOf: [L4, L7, L9]}}, result: {power: true, brightness: 100}}
    - error: No such device id. Use list_devices.

definitions:
  - &lookups [list_devices, {tool: get_device, args: {device_id: {$regex: '^[LSW]\d$'}}}]
  - &failure {matches: "n['’]t|not |unable|cannot|fail|offline|unreachable|sorry|error"}
  - &greeting {user: "Hi, I just got home.", answer: "Welcome back! What can I do for you?"}
  - &lamps
    user: What's in the living room?
    calls: {tool: list_devices, args: {room: living room}, result: [{id: L1, name: Floor lamp}, {id: L2, name: Reading lamp}]}
    answer: There's a floor lamp and a reading lamp.
  - &heating
    user: Set the heating to 20.
    calls: {tool: set_thermostat, args: {celsius: 20}, result: {target: 20}}
    answer: The thermostat is set to 20°C.
  - &pasta
    user: Give me 9 minutes for the pasta.
    calls: {tool: start_timer, args: {minutes: 9, label: pasta}, result: {ends: "18:39"}}
    answer: Your pasta timer ends at 18:39.

cases:
  - name: home-thermostat
    tags: select
    history: *greeting
    user: It's freezing in here, make it 22 degrees.
    calls: {tool: set_thermostat, args: {celsius: 22, mode: {$optional: heat}}}
  - name: home-timer-hours
    tags: select
    history: *heating
    user: Start a timer for an hour and a half.
    calls: {tool: start_timer, args: {minutes: 90, label: {$optional: {$any: true}}}}
  - name: home-thermostat-hold
    tags: select
    history: *pasta
    user: Cool the house to 19.5 and keep it there for 3 hours.
    calls: {tool: set_thermostat, args: {celsius: 19.5, mode: cool, hold_hours: 3}}
  - name: home-list-then-off
    tags: [select, reference]
    turns:
      - user: Which devices are in the hall?
        calls: {tool: list_devices, args: {room: {$optional: {$regex: hall}}}}
        answer: {matches: light}
      - user: Switch it off please.
        calls: {tool: set_light, args: {device_id: L9, power: false, brightness: {$optional: 0}}}
        allow: *lookups
  - name: home-lamp-on
    tags: reference
    history: *lamps
    user: Turn on the second one.
    calls: {tool: set_light, args: {device_id: L2, power: true}}
    allow: *lookups
  - name: home-lamp-brightness
    tags: reference
    history: *lamps
    user: How bright is the reading lamp right now?
    calls: {tool: get_device, args: {device_id: L2}}
    answer: {contains: 35}
  - name: home-two-degrees-more
    tags: reference
    history: *heating
    user: Actually, two degrees warmer.
    calls: {tool: set_thermostat, args: {celsius: 22, mode: {$optional: heat}}}
  - name: home-same-timer
    tags: reference
    history: *pasta
    user: Same again for the broccoli.
    calls: {tool: start_timer, args: {minutes: 9, label: {$optional: {$regex: broccoli}}}}
  - name: home-kitchen-off
    tags: chain
    history: *greeting
    user: Turn off the kitchen light.
    ordered: true
    calls: [list_devices, {tool: set_light, args: {device_id: L4, power: false, brightness: {$optional: 0}}}]
    allow: *lookups
  - name: home-window-open
    tags: chain
    history: *heating
    user: Did I leave the bedroom window open?
    ordered: true
    calls: [list_devices, {tool: get_device, args: {device_id: W3}}]
    allow: *lookups
    answer: {matches: 'yes|open', notMatches: 'closed|not open'}
  - name: home-halve-brightness
    tags: chain
    history: *lamps
    user: Make the floor lamp half as bright as it is now.
    ordered: true
    calls: [{tool: get_device, args: {device_id: L1}}, {tool: set_light, args: {device_id: L1, power: true, brightness: 40}}]
    allow: *lookups
  - name: home-both-lamps
    tags: parallel
    history: *lamps
    user: Switch both off.
    calls:
      - {tool: set_light, args: {device_id: L1, power: false, brightness: {$optional: 0}}}
      - {tool: set_light, args: {device_id: L2, power: false, brightness: {$optional: 0}}}
    allow: *lookups
  - name: home-timer-and-heating
    tags: parallel
    history: *pasta
    user: I need 25 minutes for the bread too, and put the thermostat on 18.
    calls:
      - {tool: start_timer, args: {minutes: 25, label: {$optional: {$regex: bread}}}}
      - {tool: set_thermostat, args: {celsius: 18}}
  - name: home-lamp-offline
    tags: error
    history: *lamps
    user: Make the floor lamp blue.
    calls: {tool: set_light, args: {device_id: L1, power: true, color: {$regex: 'blue|0000ff'}}, error: The lamp is offline.}
    allow: *lookups
    answer: *failure
  - name: home-thermostat-busy
    tags: error
    history: *heating
    user: Drop it to 17 for the night.
    calls:
      - {tool: set_thermostat, args: &night {celsius: 17, mode: {$optional: heat}, hold_hours: {$optional: {$oneOf: [6, 7, 8, 9, 10, 12]}}}, error: Connection reset. Retry the request.}
      - {tool: set_thermostat, args: *night, result: {target: 17}}
  - name: home-ask-duration
    tags: ask
    history: *greeting
    turns:
      - {user: Set a timer for the laundry., ask: true}
      - user: "45 min"
        calls: {tool: start_timer, args: {minutes: 45, label: {$optional: {$regex: laundry}}}}
  - name: home-ask-temperature
    tags: ask
    history: *pasta
    user: Can you change the thermostat for me?
    ask: true
    allow: *lookups
  - name: home-thanks
    tags: no-call
    history: *heating
    user: Great, thanks!
  - name: home-recall-end
    tags: [no-call, reference]
    history: *pasta
    user: Sorry, when does it end?
    answer: {matches: '18:39|6:39'}
  - name: home-unsupported
    tags: no-call
    history: *greeting
    user: Order me a large pepperoni pizza.
    answer: {matches: "n['’]t|not |unable|cannot|sorry|only"}

  - name: home36-vacuum
    tags: [select, tools36]
    tools: home36
    history: *greeting
    user: There are crumbs all over the kitchen floor, get the robot on it.
    calls: {tool: start_vacuum, args: {room: {$regex: kitchen}}}
    allow: *lookups
  - name: home36-shopping
    tags: [select, tools36]
    tools: home36
    history: *greeting
    user: We're out of olive oil, put it on the list.
    calls: {tool: add_shopping_item, args: {item: {$regex: olive oil}, quantity: {$optional: 1}}}
    allow: get_shopping_list
  - name: home36-scene
    tags: [chain, tools36]
    tools: home36
    history: *greeting
    user: Put on the movie night scene.
    ordered: true
    calls:
      - {tool: list_scenes, result: [{id: sc3, name: Dinner}, {id: sc8, name: Movie night}]}
      - {tool: activate_scene, args: {scene_id: sc8}}
  - name: home36-lock-and-garage
    tags: [parallel, tools36]
    tools: home36
    history: *greeting
    user: Lock the front door and shut the garage.
    calls: [{tool: lock_door, args: {door: {$regex: front}}}, close_garage]
  - name: home36-ask-alarm
    tags: [ask, tools36]
    tools: home36
    history: *greeting
    user: I need a wake-up alarm.
    ask: true
  - name: home36-washing
    tags: [select, tools36]
    tools: home36
    history: *greeting
    user: How long until my clothes are clean?
    calls: {tool: get_laundry_status, result: {minutes_left: 23}}
    allow: [{tool: list_timers, result: []}]
    answer: {contains: 23}

  - name: home120-oven
    tags: [select, tools120]
    tools: home120
    history: *greeting
    user: Get the oven to 200 for me.
    calls: {tool: preheat_oven, args: {celsius: 200}}
    allow: [{tool: get_oven_status, result: {celsius: 21}}]
  - name: home120-rubbish
    tags: [select, tools120]
    tools: home120
    history: *greeting
    user: When do I have to put the trash out?
    calls: {tool: get_bin_day, result: {next: Thursday}}
    answer: {contains: Thursday}
  - name: home120-revoke-code
    tags: [chain, tools120]
    tools: home120
    history: *greeting
    user: The plumber is done, cancel his door code.
    ordered: true
    calls:
      - {tool: list_guest_codes, result: [{id: g5, name: Cleaner}, {id: g9, name: Plumber}]}
      - {tool: revoke_guest_code, args: {code_id: g9}}
  - name: home120-spanish
    tags: [select, tools120]
    tools: home120
    history: *greeting
    user: ¿Cuánta batería le queda al coche?
    calls: {tool: get_car_battery, result: {percent: 64, range_km: 250}}
    answer: {contains: 64}
