# Model-labelled tasks on the reference filesystem and memory MCP servers. bench/eval starts the servers on a copy of
# workspace/, which it resets before each case.
instructions: You manage the user's files and a memory of people they know. File paths are relative, such as a/b.txt. Use the tools to act and to look things up. Ask if something you need is missing. Answer in one short sentence.
options: {maxOutputTokens: 100}
tags: [workspace, mcp]
realTools: "*"

definitions:
  - &lookups
    - oneOf: [read_text_file, read_file, read_multiple_files, get_file_info, list_allowed_directories]
    - &listFiles {oneOf: [list_directory, list_directory_with_sizes, directory_tree, search_files]}
    - &readMemory {oneOf: [search_nodes, open_nodes, read_graph]}
  - &read {oneOf: [read_text_file, read_file, read_multiple_files]}
  - &todo {$regex: '^(\./|/.+/files/)?todo\.txt$'}
  - &draft {$regex: '^(\./|/.+/files/)?draft\.txt$'}
  - &soup {$regex: '^(\./|/.+/files/)?recipes/soup\.txt$'}
  - &absence {matches: "n['’]t|not |no |unable|cannot|sorry"}
  - &greeting {user: Hey there, answer: "Hi! What do you need?"}
  - &recipes
    user: What's in recipes?
    calls: {tool: list_directory, args: {path: recipes}, result: {content: "[FILE] bread.txt\n[FILE] soup.txt"}}
    answer: It has bread.txt and soup.txt.
  - &todoList
    user: Read todo.txt.
    calls: {tool: read_text_file, args: {path: todo.txt}, result: {content: "buy stamps\ncall dentist\nreturn drill\n"}}
    answer: Buy stamps, call dentist and return drill.
  - &nora
    user: What do you know about Nora?
    calls:
      tool: search_nodes
      args: {query: Nora}
      result: {entities: [{name: Nora, entityType: person, observations: [allergic to walnuts, lives in Leeds]}], relations: []}
    answer: She's allergic to walnuts and lives in Leeds.

cases:
  - name: workspace-read-password
    tags: select
    history: *greeting
    user: What's the password in wifi.txt?
    calls: *read
    allow: *lookups
    answer: {contains: plum-7741}
  - name: workspace-list-then-read
    tags: [select, reference]
    turns:
      - user: Which files are in the notes folder?
        calls: *listFiles
        allow: *lookups
        answer: {contains: [garden, meeting]}
      - user: What does the garden one say?
        calls: *read
        allow: *lookups
        answer: {contains: 45}
  - name: workspace-write-file
    tags: select
    history: *todoList
    user: Save "gate code 5182" in a new file called gate.txt.
    calls: {tool: write_file, args: {path: {$regex: '^(\./|/.+/files/)?gate\.txt$'}, content: {$regex: gate code 5182}}}
    allow: *lookups
  - name: workspace-create-directory
    tags: select
    history: *nora
    user: Make me a folder called invoices.
    calls: {tool: create_directory, args: {path: {$regex: '^(\./|/.+/files/)?invoices/?$'}}}
    allow: *lookups
  - name: workspace-rename
    tags: select
    history: *recipes
    user: Unrelated, but rename the top-level draft.txt to novel.txt.
    calls: {tool: move_file, args: {source: *draft, destination: {$regex: '^(\./|/.+/files/)?novel\.txt$'}}}
    allow: *lookups
  - name: workspace-recall-birthday
    tags: select
    history: *nora
    user: When is Felix's birthday?
    calls: *readMemory
    allow: *lookups
    answer: {contains: [23, April]}
  - name: workspace-remember-person
    tags: select
    history: *greeting
    user: Remember a new person, Yusuf. He plays the cello.
    calls:
      tool: create_entities
      args: {entities: [{name: {$like: Yusuf}, entityType: {$any: true}, observations: {$some: {$regex: cello}}}]}
    allow: *lookups
  - name: workspace-read-second
    tags: reference
    history: *recipes
    user: How long does the second one take?
    calls: *read
    allow: *lookups
    answer: {contains: 35}
  - name: workspace-add-observation
    tags: reference
    history: *nora
    user: Remember that she has a dog named Biscuit.
    calls: {tool: add_observations, args: {observations: [{entityName: Nora, contents: {$some: {$regex: biscuit}}}]}}
    allow: *lookups
  - name: workspace-delete-observation
    tags: reference
    history: *nora
    user: The allergy thing was a mistake, forget it.
    calls: {tool: delete_observations, args: {deletions: [{entityName: Nora, observations: [allergic to walnuts]}]}}
    allow: *lookups
  - name: workspace-edit-line
    tags: reference
    history: *todoList
    user: Change dentist to doctor in there.
    calls:
      oneOf:
        - {tool: edit_file, args: {path: *todo, edits: [{oldText: {$regex: dentist}, newText: {$regex: doctor}}]}}
        - {tool: write_file, args: {path: *todo, content: {$regex: 'buy stamps\s+call doctor\s+return drill'}}}
    allow: *lookups
  - name: workspace-move-it
    tags: reference
    history: *todoList
    user: All done, move it into the archive folder.
    calls: {tool: move_file, args: {source: *todo, destination: {$regex: '^(\./|/.+/files/)?archive/todo\.txt$'}}}
    allow: [{oneOf: *lookups}, {tool: create_directory, args: {path: {$regex: 'archive/?$'}}}]
  - name: workspace-find-and-read
    tags: chain
    history: *greeting
    user: There's a file in archive about my flat. How much is the rent?
    ordered: true
    calls: [*listFiles, *read]
    allow: *lookups
    answer: {contains: 870}
  - name: workspace-copy-file
    tags: chain
    history: *recipes
    user: Make a copy of the soup one as recipes/soup2.txt.
    ordered: true
    calls:
      - *read
      - {tool: write_file, args: {path: {$regex: '^(\./|/.+/files/)?recipes/soup2\.txt$'}, content: {$regex: 'Lentil soup: simmer for 35 minutes'}}}
    allow: *lookups
  - name: workspace-file-to-memory
    tags: chain
    history: *nora
    user: She owns the launch now. Get its date from notes/meeting.txt and add that date to what you know about her.
    ordered: true
    calls:
      - *read
      - {tool: add_observations, args: {observations: {$some: {entityName: Nora, contents: {$some: {$regex: 'oct\w* 14|14\w* oct|10-14'}}}}}}
    allow: *lookups
  - name: workspace-memory-to-file
    tags: chain
    history: *todoList
    user: Look up Felix's birthday in your memory and write it to felix.txt.
    ordered: true
    calls:
      - *readMemory
      - {tool: write_file, args: {path: {$regex: '^(\./|/.+/files/)?felix\.txt$'}, content: {$regex: '23\w* (of )?april|april 23'}}}
    allow: *lookups
  - name: workspace-read-both
    tags: parallel
    history: *recipes
    user: Give me the cooking time of each.
    calls: *read
    allow: *lookups
    answer: {contains: [35, 55]}
  - name: workspace-two-directories
    tags: parallel
    history: *greeting
    user: Create two folders, photos and music.
    calls:
      - {tool: create_directory, args: {path: {$regex: '^(\./|/.+/files/)?photos/?$'}}}
      - {tool: create_directory, args: {path: {$regex: '^(\./|/.+/files/)?music/?$'}}}
    allow: *lookups
  - name: workspace-forget-and-move
    tags: parallel
    history: *recipes
    user: Move the soup recipe to archive/soup.txt, and delete Felix from your memory.
    calls:
      - {tool: move_file, args: {source: *soup, destination: {$regex: '^(\./|/.+/files/)?archive/soup\.txt$'}}}
      - {tool: delete_entities, args: {entityNames: [Felix]}}
    allow: [{oneOf: *lookups}, {tool: create_directory, args: {path: {$regex: 'archive/?$'}}}]
  - name: workspace-missing-file
    tags: error
    history: *todoList
    user: Now read budget.txt.
    calls: {oneOf: [*read, *listFiles]}
    allow: *lookups
    answer: *absence
  - name: workspace-corrected-path
    tags: error
    history: *greeting
    turns:
      - user: Open meeting.txt and tell me who the owner is.
        calls: {oneOf: [*read, *listFiles]}
        allow: *lookups
        answer: {matches: "tessa|n['’]t|not |no |unable|cannot|sorry"}
      - user: It's notes/meeting.txt. When is the launch?
        allow: *lookups
        answer: {contains: [Oct, 14]}
  - name: workspace-missing-directory
    tags: error
    history: *todoList
    user: Write "pay vat" to tax/plan.txt, and create whatever is needed for that.
    ordered: true
    calls:
      - {tool: create_directory, args: {path: {$regex: '^(\./|/.+/files/)?tax/?$'}}}
      - &writePlan {tool: write_file, args: {path: {$regex: '^(\./|/.+/files/)?tax/plan\.txt$'}, content: {$regex: pay vat}}}
    allow: [{oneOf: *lookups}, *writePlan]
  - name: workspace-unknown-entity
    tags: error
    history: *nora
    user: Also note that Hugo is vegetarian.
    calls:
      tool: create_entities
      args: {entities: [{name: {$like: Hugo}, entityType: {$any: true}, observations: {$some: {$regex: vegetarian}}}]}
    allow: [{oneOf: *lookups}, {tool: add_observations, args: {observations: [{entityName: {$like: Hugo}, contents: {$any: true}}]}}]
  - name: workspace-ask-name
    tags: ask
    history: *todoList
    turns:
      - {user: I want to rename that file., ask: true, allow: *lookups}
      - user: errands.txt
        calls: {tool: move_file, args: {source: *todo, destination: {$regex: '^(\./|/.+/files/)?errands\.txt$'}}}
        allow: *lookups
  - name: workspace-ask-fact
    tags: ask
    history: *nora
    user: Save her phone number too.
    allow: *lookups
    ask: true
  - name: workspace-ask-which
    tags: ask
    history: *recipes
    user: One of them has the wrong time, can you fix it?
    allow: *lookups
    ask: true
  - name: workspace-count-items
    tags: [no-call, reference]
    history: *todoList
    user: How many things is that?
    answer: {matches: '3|three'}
  - name: workspace-recall-city
    tags: [no-call, reference]
    history: *nora
    user: Which city did you say?
    answer: {contains: Leeds}
  - name: workspace-thanks
    tags: no-call
    history: *recipes
    user: Cool, that's all I wanted to know.
  - name: workspace-general-question
    tags: no-call
    history: *greeting
    user: What does the abbreviation CSV stand for?
    answer: {contains: [comma, separated]}
