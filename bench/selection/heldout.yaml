# Model-written tools and model-labelled queries, fixed before tuning. Do not tune on them.
tools:
  search_flights: [Search for flights between two airports on a date., origin, destination, date, passengers]
  book_flight: [Book a flight offer for a passenger., offer_id, passenger_name]
  cancel_booking: [Cancel a flight or hotel reservation., booking_reference]
  get_flight_status: [Get a flight's departure time with delays and gate., flight_number, date]
  check_in: [Check in for a flight and get the boarding pass., booking_reference]
  select_seat: [Choose a window or aisle seat on a booked flight., booking_reference, seat]
  add_baggage: [Add checked bags to a booking., booking_reference, bag_count]
  search_hotels: [Find hotels with available rooms in a city., city, check_in_date, nights, max_price]
  book_hotel: [Reserve a hotel room., hotel_id, room_type, guest_name]
  rent_car: [Reserve a rental car., pickup_location, start_date, days]
  search_trains: [Find train connections between stations., from_station, to_station, time]
  get_visa_requirements: [Get entry and visa requirements for a nationality., nationality, country]
  get_directions: ["Get a route with its travel time by car, transit or on foot.", origin, destination, mode]
  find_nearby_places: ["Find restaurants, shops and other places near a location.", location, category]
  reserve_table: [Make a restaurant reservation., restaurant, time, party_size]
  request_ride: [Order a taxi to a destination., pickup, destination]
  get_itinerary: [Show all bookings of an upcoming trip., trip_id]
  buy_travel_insurance: [Buy insurance for a trip., trip_id, plan]
  get_frequent_flyer_miles: [Get the miles balance and tier of a frequent flyer account., airline]
  report_lost_luggage: [File a claim for delayed or lost luggage., booking_reference, description]
  getAccountBalance: [Get the current balance of a checking or savings account., account]
  listTransactions: [List the transactions of an account in a period., account, from, to, merchant]
  transferFunds: [Transfer money between your own accounts., fromAccount, toAccount, amount]
  sendPayment: [Send money to another person., recipient, amount, reference]
  payBill: [Pay a bill to a registered company., payee, amount]
  createStandingOrder: [Set up a recurring payment., recipient, amount, frequency]
  freezeCard: [Temporarily block a lost or stolen card., cardId]
  unfreezeCard: [Unblock a frozen card., cardId]
  changePin: [Change the PIN of a card., cardId]
  setCardLimit: [Set the daily spending limit of a card., cardId, limit]
  disputeCharge: [Dispute a transaction that you do not recognize., transactionId, reason]
  getStatement: [Download the monthly statement of an account., account, month]
  getExchangeRate: [Get the exchange rate between two currencies., base, quote]
  getStockQuote: [Get the latest price of a stock., symbol]
  placeTrade: [Buy or sell shares., symbol, side, quantity]
  getPortfolio: [Show your investments and their performance.]
  getSpendingByCategory: [Summarize spending by category such as groceries., month]
  createBudget: [Create a monthly budget for a category., category, amount]
  estimateLoan: [Estimate the monthly repayment of a loan or mortgage., principal, years, rate]
  findAtm: [Locate the closest cash machine., location]
  getCreditScore: [Get your credit score.]
  createSavingsGoal: [Create a savings goal with a target amount., name, target]
  log_workout: [Record a workout such as a run or a swim., activity, duration, distance]
  get_step_count: [Get the number of steps walked., date]
  get_sleep_summary: [Get the duration and quality of sleep., date]
  get_heart_rate: [Get resting and peak heart rate., date]
  log_weight: [Record body weight., kilograms]
  log_meal: [Record food that was eaten., food, meal]
  get_nutrition_facts: [Get the calories and nutrients of a food., food]
  log_water: [Record water intake., milliliters]
  log_blood_pressure: [Record a blood pressure reading., systolic, diastolic]
  list_medications: [List current medications and their doses.]
  refill_prescription: [Ask the pharmacy to refill a prescription., medication]
  check_drug_interactions: [Check whether medications are safe to take together., medications]
  book_doctor_visit: [Book an appointment with a doctor., specialty, date]
  get_lab_results: [Get the results of blood tests and other lab work., since]
  get_vaccinations: [Show the vaccination record.]
  search_recipes: [Find recipes by ingredients or diet., ingredients, diet]
  create_meal_plan: [Generate a weekly meal plan., calories, diet]
  start_meditation: [Start a guided meditation session., minutes]
  hr-get-leave-balance: [Get an employee's remaining vacation days., employee]
  hr-request-leave: [Submit a request for time off., start_date, end_date, leave_type]
  hr-approve-leave: [Approve or reject a team member's leave request., request_id, decision]
  hr-report-sick: [Report a sick day., date]
  hr-get-payslip: [Get the payslip with salary and tax for a month., month]
  hr-submit-expense: [Submit an expense for reimbursement., amount, category, receipt]
  hr-get-org-chart: [Get an employee's manager and direct reports., employee]
  hr-find-employee: [Search the staff directory by name or skill., query]
  hr-log-hours: [Add hours to the timesheet of a project., project, hours, date]
  hr-list-holidays: [List the public holidays of an office., office, year]
  hr-enroll-training: [Enroll in a training course., course]
  hr-get-policy: [Look up a topic in the employee handbook., topic]
  hr-post-job: [Publish a job opening., title, department]
  hr-list-candidates: [List the applicants for a job opening., job_id, stage]
  hr-schedule-interview: [Schedule an interview with a candidate., candidate, time]
  hr-book-desk: [Reserve a desk in the office., office, date]
  it-reset-password: [Reset a user's password., username]
  it-request-equipment: [Request a laptop or other hardware., item, reason]
  it-grant-access: [Give a user access to an application., username, application]
  it-open-ticket: [Open a help desk ticket about a technical problem., summary, priority]
  crm_search_accounts: [Search customer companies., query, industry]
  crm_create_lead: [Create a sales lead., name, company, source]
  crm_convert_lead: [Convert a qualified lead into an opportunity., lead_id]
  crm_list_deals: [List the open deals in the sales pipeline., owner, stage]
  crm_update_deal: ["Update a deal's stage, amount or close date.", deal_id, stage, amount]
  crm_log_call: [Log a phone call with a customer., account, notes]
  crm_create_quote: [Generate a price quote for a customer., account, items, discount]
  crm_get_forecast: [Get the revenue forecast of a quarter., quarter]
  crm_merge_duplicates: [Merge two duplicate records., primary_id, duplicate_id]
  crm_assign_owner: [Assign an account to a sales representative., account, owner]
  crm_send_contract: [Send a contract for electronic signature., deal_id, signer]
  crm_get_churn_risk: [Score how likely a customer is to leave., account]
  campaign_create: [Create a marketing campaign., name, audience]
  campaign_get_stats: [Get the open and click rates of a campaign., campaign_id]
  campaign_unsubscribe: [Remove an address from the newsletter., address]
  survey_get_responses: [Get the responses to a satisfaction survey., survey_id]
  image_resize: [Resize an image to a width and height., path, width, height]
  image_crop: [Crop an image to a rectangle or aspect ratio., path, aspect_ratio]
  image_rotate: [Rotate an image., path, degrees]
  image_remove_background: [Make the background of a photo transparent., path]
  image_convert: ["Convert an image to PNG, JPEG or WebP.", path, format]
  image_extract_text: [Recognize the text in a scan or screenshot (OCR)., path]
  image_generate: [Generate a picture from a prompt., prompt, style]
  video_trim: [Cut a video to a start and end time., path, start, end]
  video_compress: [Reduce the file size of a video., path, target_megabytes]
  video_add_subtitles: [Generate captions and add them to a video., path, language]
  audio_transcribe: [Transcribe the speech in a recording., path]
  audio_synthesize: [Read text aloud into an audio file., text, voice]
  pdf_merge: [Combine several PDF files into one., paths]
  pdf_split: [Extract pages from a PDF., path, pages]
  pdf_protect: [Encrypt a PDF with a password., path, password]
  sheet_read_range: [Read cells from a spreadsheet., spreadsheet, range]
  sheet_append_row: [Append a row to a spreadsheet., spreadsheet, values]
  sheet_create_chart: [Create a bar or line chart from a range., spreadsheet, range, type]
  sheet_sort: [Sort a spreadsheet by a column., spreadsheet, column, descending]
  doc_share: [Share a document with people as viewers or editors., document, people, role]
  doc_restore_version: [Restore an earlier version of a document., document, version]
  slides_create: [Create a presentation from an outline., title, outline]
  qr_generate: [Generate a QR code for a link., url]
  print_document: [Send a document to the printer., path, copies]
queries:
  ordinary:
    Any flights from Lisbon to Rome on 3 May?: search_flights
    Is BA117 delayed?: get_flight_status
    Check me in for tomorrow's flight: check_in
    I'd like an aisle seat: select_seat
    I need one more bag on booking QX7P2: add_baggage
    Find a cheap hotel in Porto for two nights: search_hotels
    Cancel my reservation in Berlin: cancel_booking
    I need a car at Malaga airport for a week: rent_car
    When's the next train to Utrecht?: search_trains
    Do Canadians need a visa for Vietnam?: get_visa_requirements
    How long does it take to walk from here to the Louvre?: get_directions
    Table for four at Nopa at 7:30: reserve_table
    Get me a cab to the airport: request_ride
    The airline lost my suitcase: report_lost_luggage
    How much is in my savings?: getAccountBalance
    Show what I paid at Tesco last month: listTransactions
    Move 200 from checking to savings: transferFunds
    Send Mia 35 euros for dinner: sendPayment
    Pay the gas bill: payBill
    My card was stolen!: freezeCard
    I don't recognize this 89 dollar charge: disputeCharge
    What's the dollar to yen rate today?: getExchangeRate
    What's Nvidia's stock at?: getStockQuote
    Sell 10 shares of AAPL: placeTrade
    How much did I spend on groceries in June?: getSpendingByCategory
    What would a 300k mortgage over 25 years cost me per month?: estimateLoan
    Where's the nearest ATM?: findAtm
    I just ran 5k in 27 minutes, log it: log_workout
    How many steps did I do yesterday?: get_step_count
    How well did I sleep?: get_sleep_summary
    I had porridge and a banana for breakfast, add that to my meals: log_meal
    How many calories are in an avocado?: get_nutrition_facts
    I'm almost out of metformin, get a refill: refill_prescription
    Is it safe to take ibuprofen with warfarin?: check_drug_interactions
    I need an appointment with a dermatologist: book_doctor_visit
    Are my blood tests back?: get_lab_results
    Give me a vegan recipe with chickpeas: search_recipes
    How many vacation days do I have left?: hr-get-leave-balance
    I want to take next Friday off: hr-request-leave
    I'm sick today and won't come in: hr-report-sick
    Expense the 42 euro taxi from Tuesday: hr-submit-expense
    Who is Ravi's manager?: hr-get-org-chart
    Put 6 hours on the Apollo project for today: hr-log-hours
    Who has applied for the designer role?: hr-list-candidates
    I forgot my password: it-reset-password
    Give Noor access to Figma: it-grant-access
    Add Kim Park from Globex as a new lead: crm_create_lead
    Mark the Initech deal as won: crm_update_deal
    What revenue are we expecting in Q3?: crm_get_forecast
    Get the contract over to Globex to sign: crm_send_contract
    How many people clicked on the spring campaign?: campaign_get_stats
    Make logo.png 256 pixels wide: image_resize
    Get rid of the background in this photo: image_remove_background
    Keep only the first 30 seconds of the video: video_trim
    Transcribe interview.mp3: audio_transcribe
    Put these three PDFs together: pdf_merge
    Plot the sales column as a bar chart: sheet_create_chart
    Let Omar edit the roadmap doc: doc_share
    Print two copies of lease.pdf: print_document
    Make a QR code for our menu: qr_generate
    Check my balance and then pay the water bill: getAccountBalance payBill
    Find a flight to Oslo on Monday and a hotel there for three nights: search_flights search_hotels
    Rotate scan.jpg by 90 degrees and pull the text out of it: image_rotate image_extract_text
    Log my call with Initech and draw up a quote for 40 seats: crm_log_call crm_create_quote
  no shared word:
    I can't find my wallet: freezeCard
    Somewhere to stay in Kyoto: search_hotels
    I'm hungry and have only eggs and spinach: search_recipes
    Am I broke?: getAccountBalance
    What did I earn in May?: hr-get-payslip
    Draw a fox in a raincoat: image_generate
    When was my last tetanus shot?: get_vaccinations
    The wifi keeps dropping: it-open-ticket
    Help me unwind: start_meditation
    This clip is too big to upload: video_compress
  other languages:
    Wie viel Geld ist auf meinem Konto?: getAccountBalance
    Busca un hotel en Sevilla para el viernes: search_hotels
    Combien de jours de congé me reste-t-il ?: hr-get-leave-balance
    Quante calorie ha una mela?: get_nutrition_facts
    帮我查一下明天去上海的航班: search_flights
    パスワードをリセットして: it-reset-password
    Объедини эти PDF в один: pdf_merge
    Chama um táxi para o aeroporto: request_ride
    Hoeveel stappen heb ik gisteren gezet?: get_step_count
    Kartımı dondur: freezeCard
  no tool:
    hello there: ""
    "Great, thank you!": ""
    Who wrote Middlemarch?: ""
    Explain photosynthesis simply: ""
    Can you write a limerick about a cat?: ""
    Never mind: ""
    What can you do?: ""
    See you later: ""
