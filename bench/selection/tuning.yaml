# Model-written tools and model-labelled queries. A tool is `name: [description, parameter, ...]`.
tools:
  list_repositories: [List the repositories of the authenticated user or an organization., organization, sort]
  create_repository: [Create a new Git repository., name, private, description]
  fork_repository: [Fork a repository to your account., owner, repo]
  create_branch: [Create a branch from an existing ref., repo, branch, from_ref]
  delete_branch: [Delete a branch of a repository., repo, branch]
  list_commits: [Get the commit history of a branch., repo, branch, since, author]
  list_issues: [List issues in a repository with filters., repo, state, labels, assignee]
  create_issue: [Open a new issue to report a bug or request a feature., repo, title, body, labels]
  update_issue: ["Update an issue's title, state or assignees.", repo, issue_number, state, assignees]
  add_issue_comment: [Add a comment to an existing issue., repo, issue_number, body]
  create_pull_request: [Create a pull request between two branches., repo, head, base, title]
  merge_pull_request: [Merge a pull request., repo, pull_number, merge_method]
  get_pull_request_diff: [Get the changes of a pull request as a diff., repo, pull_number]
  request_reviewers: [Request reviews of a pull request from users., repo, pull_number, reviewers]
  search_code: [Search for code across repositories., query, language]
  list_workflow_runs: [List CI workflow runs and their status., repo, branch, status]
  rerun_workflow: [Run a failed CI workflow again., repo, run_id]
  create_release: [Publish a release from a tag., repo, tag, notes]
  get_file_contents: [Get the contents of a file in a repository., repo, path, ref]
  star_repository: [Star a repository., owner, repo]
  sendEmail: [Send an email message to one or more recipients., to, subject, body, cc]
  searchEmails: [Search the mailbox by sender or keywords., query, from, after]
  readEmail: [Retrieve the full content of an email., messageId]
  replyToEmail: [Reply to an email thread., messageId, body, replyAll]
  forwardEmail: [Forward an email to another address., messageId, to]
  archiveEmail: [Remove an email from the inbox without deleting it., messageId]
  deleteEmail: [Move an email to the trash., messageId]
  createDraft: [Save an email as a draft without sending it., to, subject, body]
  markAsSpam: [Report an email as spam., messageId]
  downloadAttachment: [Download an attachment of an email., messageId, attachmentId]
  setVacationResponder: [Turn on an automatic out-of-office reply., message, startDate, endDate]
  listEvents: [List calendar events in a time range., timeMin, timeMax, calendarId]
  createEvent: [Schedule a meeting or appointment in the calendar., summary, start, end, attendees]
  updateEvent: [Change the time or details of a calendar event., eventId, start, end]
  deleteEvent: [Cancel a calendar event and notify its attendees., eventId]
  findFreeSlots: [Find times when all attendees are available., attendees, duration]
  respondToInvite: [Accept or decline an invitation., eventId, response]
  searchContacts: [Look up a person's phone number or address in the contacts., name]
  createContact: [Add a person to the address book., name, phone, email]
  createReminder: [Set a reminder for a given time., text, dueTime]
  turn_on_light: [Turn on a light., room]
  turn_off_light: [Turn off a light., room]
  set_brightness: [Dim or brighten a light., room, percent]
  set_light_color: [Set the color of a light., room, color]
  set_thermostat: [Set the target temperature of the heating or cooling., degrees, mode]
  get_indoor_temperature: [Read a room's temperature and humidity sensor., room]
  lock_door: [Lock a smart lock., door]
  unlock_door: [Unlock a smart lock., door]
  open_garage: [Open or close the garage door., action]
  set_blinds: [Raise or lower window blinds., room, position]
  start_vacuum: [Start the robot vacuum cleaner., rooms]
  arm_alarm: [Arm the security system in home or away mode., mode]
  get_camera_snapshot: [Get the current image from a security camera., camera]
  get_energy_usage: [Report electricity consumption in kWh., period]
  start_sprinklers: [Water a zone of the garden., zone, minutes]
  activate_scene: [Activate a saved scene of several devices., scene]
  list_devices: [List all smart devices and their state., room]
  get_battery_levels: [List devices with their battery charge., below_percent]
  set_timer: [Start a countdown timer., minutes, label]
  get_weather_forecast: [Get the weather forecast for a location., location, days]
  music.play: ["Play a song, album or artist.", query, device]
  music.pause: [Pause playback.]
  music.next: [Skip to the next track.]
  music.set_volume: [Set the playback volume., level]
  music.now_playing: [Get the track that is currently playing.]
  music.create_playlist: [Create an empty playlist., name]
  music.add_to_playlist: [Add a track to a playlist., playlist, track]
  music.like: [Save a track to the user's favorites., track]
  music.recommend: [Recommend tracks similar to a seed artist or genre., seed]
  music.get_lyrics: [Get the lyrics of a song., track]
  music.shuffle: [Turn shuffle on or off., enabled]
  podcast.subscribe: [Subscribe to a podcast., name]
  search_products: [Search the catalog for products., query, category, max_price]
  get_product_reviews: [Get customer reviews and ratings of a product., product_id]
  check_stock: [Check the inventory of a product in a store., product_id, store]
  add_to_cart: [Add a product to the shopping cart., product_id, quantity]
  remove_from_cart: [Remove a product from the shopping cart., product_id]
  view_cart: [Show the items and total of the shopping cart.]
  apply_coupon: [Apply a discount code to the cart., code]
  checkout: [Pay for the cart and place the order., payment_method, address_id]
  list_orders: [List the customer's past orders., status]
  track_shipment: [Get the delivery status and location of an order's package., order_id]
  cancel_order: [Cancel an order that has not shipped., order_id]
  start_return: [Start a return of an item for a refund., order_id, reason]
  get_invoice: [Get the invoice of an order as a PDF., order_id]
  update_shipping_address: [Change the delivery address of an order., order_id, address]
  add_to_wishlist: [Save a product to the wish list., product_id]
  get_loyalty_points: [Get the customer's reward points balance.]
  k8s_list_pods: [List pods in a namespace., namespace, selector]
  k8s_get_logs: [Get the logs of a pod's container., pod, container, tail]
  k8s_scale_deployment: [Set the number of replicas of a deployment., deployment, replicas]
  k8s_restart_deployment: [Perform a rolling restart of a deployment., deployment]
  k8s_rollback: [Roll a deployment back to its previous revision., deployment]
  k8s_apply: [Apply a YAML manifest to the cluster., manifest]
  k8s_delete_resource: [Delete a resource from the cluster., kind, name]
  k8s_top_nodes: [Show CPU and memory usage of the nodes.]
  k8s_get_events: [List recent cluster events and warnings., namespace]
  k8s_drain_node: [Evict all pods from a node for maintenance., node]
  sql_query: [Run a read-only SQL query., sql]
  sql_list_tables: [List the tables of the database., schema]
  sql_describe_table: [Show the columns and types of a table., table]
  sql_explain: [Show the execution plan of a slow query., sql]
  sql_backup: [Create a backup of the database., database]
  dns_add_record: [Add a DNS record to a domain., domain, type, value]
  tls_check_certificate: [Check when a host's TLS certificate expires., host]
  pager_get_on_call: [Get the engineer who is on call., team]
  pager_acknowledge: [Acknowledge an alert., alert_id]
  slack_post_message: [Post a message to a Slack channel., channel, text]
  slack_send_dm: [Send a direct message to a Slack user., user, text]
  slack_get_history: [Get the recent messages of a channel., channel, limit]
  slack_set_status: [Set your Slack status text and emoji., text, emoji]
  slack_add_reaction: [React to a message with an emoji., timestamp, emoji]
  slack_create_channel: [Create a Slack channel., name]
  slack_invite_user: [Invite a user to a channel., channel, user]
  translate_text: [Translate text into another language., text, target_language]
  convert_units: [Convert a value between units of measurement., value, from, to]
  get_current_time: [Get the current date and time in a time zone., timezone]
  web_search: [Search the web for current information and news., query]
  fetch_url: [Fetch a web page and return its text., url]
  calculate: [Evaluate an arithmetic expression., expression]
queries:
  ordinary:
    Which repos does the acme org have?: list_repositories
    Make me a private repo called sandbox: create_repository
    Branch off main in acme/api and call it fix-login: create_branch
    What did Dana commit last week?: list_commits
    Are there any open issues labelled security?: list_issues
    File a bug that the login page crashes on Safari: create_issue
    Close issue 42: update_issue
    Comment on 17 that I can reproduce it: add_issue_comment
    Squash and merge PR 88: merge_pull_request
    Ask Priya to review my pull request: request_reviewers
    Where in our code is parseConfig used?: search_code
    Did CI pass on main?: list_workflow_runs
    Cut release v2.3.0 with the usual notes: create_release
    Email Tom that I'll be ten minutes late: sendEmail
    Did I get any mail from the landlord this month?: searchEmails
    Reply to that and say Thursday works: replyToEmail
    Forward the invoice email to accounting@example.com: forwardEmail
    I'm out of office until the 14th, set that up: setVacationResponder
    What's on my calendar tomorrow?: listEvents
    Book a meeting with Lee on Friday at 3: createEvent
    Move my dentist appointment to 4pm: updateEvent
    When are Ana and I both free next week?: findFreeSlots
    Decline the invite for the all-hands: respondToInvite
    What's Marco's number?: searchContacts
    Remind me to take the bins out at 8: createReminder
    Switch off the kitchen lights: turn_off_light
    Dim the bedroom to 20%: set_brightness
    Make the living room lights blue: set_light_color
    Set the heating to 21: set_thermostat
    How humid is it in the basement?: get_indoor_temperature
    Lock the front door please: lock_door
    Vacuum the hallway: start_vacuum
    How much electricity did we use in March?: get_energy_usage
    Water the lawn for 15 minutes: start_sprinklers
    What's the weather like in Oslo on Saturday?: get_weather_forecast
    Play some Nina Simone: music.play
    Skip this one: music.next
    Turn the volume down to 30: music.set_volume
    What song is this?: music.now_playing
    Put this track on my running playlist: music.add_to_playlist
    Find me a cordless drill under 80 dollars: search_products
    Is the blue kettle in stock at the Leeds store?: check_stock
    Take the socks out of my cart: remove_from_cart
    Use the code SPRING10: apply_coupon
    Where is my package? Order 5531.: track_shipment
    The shoes don't fit and I want to return them: start_return
    How many points do I have?: get_loyalty_points
    Show the last 50 log lines of the checkout pod: k8s_get_logs
    Scale the web deployment to 6: k8s_scale_deployment
    "The new version is broken, roll back payments": k8s_rollback
    Which node is using the most memory?: k8s_top_nodes
    What columns does the users table have?: sql_describe_table
    When does the cert for example.org expire?: tls_check_certificate
    Who's on call for platform tonight?: pager_get_on_call
    Tell the general channel that lunch is here: slack_post_message
    DM Sam and ask if the report is ready: slack_send_dm
    How do you say good morning in Turkish? Translate it.: translate_text
    Convert 12 ounces to grams: convert_units
    What time is it in Tokyo?: get_current_time
    Summarize the page at https://example.com/post: fetch_url
    Check my calendar for Monday and then email the list to Jo: listEvents sendEmail
    "Lock the back door, turn off the porch light and arm the alarm": lock_door turn_off_light arm_alarm
    Find the failing workflow run on main and post it to Slack: list_workflow_runs slack_post_message
    Add two of those to my cart and check out: add_to_cart checkout
  no shared word:
    I'm freezing in here: set_thermostat
    Will I need an umbrella?: get_weather_forecast
    Too loud!: music.set_volume
    Let the plumber in: unlock_door
    What is 17% of 240?: calculate
    Has my parcel arrived yet?: track_shipment
    Who won the match last night?: web_search
    There are crumbs all over the floor: start_vacuum
    This one is junk: markAsSpam
    Is that blender any good?: get_product_reviews
  other languages:
    Schalte das Licht in der Küche aus: turn_off_light
    ¿Qué tiempo hará mañana en Madrid?: get_weather_forecast
    Envoie un email à Paul pour le remercier: sendEmail
    Annulla il mio ordine 5531: cancel_order
    把客厅的温度调到22度: set_thermostat
    次の曲にして: music.next
    Покажи логи пода checkout: k8s_get_logs
    Cria uma issue sobre o erro de login: create_issue
    Zet een timer van tien minuten: set_timer
    Pausa la música: music.pause
  no tool:
    say hi: ""
    "Thanks, that's all for now": ""
    Tell me a joke: ""
    Why is the sky blue?: ""
    Write a short poem about autumn: ""
    "Good morning! How are you?": ""
    What is the capital of Peru?: ""
    "Yes, please": ""
