# Jobs of one to three commands. `files` is what /app holds at first, and `expect` what it must hold at the end:
# a text, null for nothing at that path, or a `mode` or `link`. A path that ends in / is a folder.
# The published figures rest on this list, so it is never edited to suit a result.
add-header:
  instruction: Put the line "id,name" at the top of people.csv.
  files: {people.csv: "1,Ada\n2,Bo\n"}
  solution: sed -i '1i id,name' people.csv
  expect: {people.csv: "id,name\n1,Ada\n2,Bo"}
append-host:
  instruction: Add the line "db.internal" to the end of hosts.txt.
  files: {hosts.txt: "web.internal\n"}
  solution: echo db.internal >> hosts.txt
  expect: {hosts.txt: "web.internal\ndb.internal"}
back-up-config:
  instruction: Make a copy of app.conf named app.conf.bak.
  files: {app.conf: "workers=2\n"}
  solution: cp app.conf app.conf.bak
  expect: {app.conf: workers=2, app.conf.bak: workers=2}
bump-version:
  instruction: The file VERSION says 1.4.2. Make it say 1.5.0.
  files: {VERSION: "1.4.2\n"}
  solution: echo 1.5.0 > VERSION
  expect: {VERSION: 1.5.0}
change-timeout:
  instruction: In settings.ini, change timeout=30 to timeout=60.
  files: {settings.ini: "retries=3\ntimeout=30\n"}
  solution: sed -i 's/timeout=30/timeout=60/' settings.ini
  expect: {settings.ini: "retries=3\ntimeout=60"}
clear-log:
  instruction: Empty the file server.log without deleting it.
  files: {server.log: "started\nstopped\n"}
  solution: truncate -s 0 server.log
  expect: {server.log: ""}
commas-to-semicolons:
  instruction: Replace every comma in prices.csv with a semicolon.
  files: {prices.csv: "tea,3,box\nrice,2,bag\n"}
  solution: sed -i 's/,/;/g' prices.csv
  expect: {prices.csv: "tea;3;box\nrice;2;bag"}
copy-folder:
  instruction: Copy the folder site, with everything in it, to a new folder named staging.
  files: {site/index.html: "home\n", site/css/main.css: "body\n"}
  solution: cp -r site staging
  expect: {staging/index.html: home, staging/css/main.css: body, site/index.html: home}
copy-into-new-folder:
  instruction: Create a folder named outbox and copy invoice.txt into it.
  files: {invoice.txt: "due\n"}
  solution: mkdir outbox && cp invoice.txt outbox
  expect: {outbox/invoice.txt: due, invoice.txt: due}
count-files:
  instruction: Write the number of files in the folder photos to total.txt.
  files: {photos/a.jpg: "", photos/b.jpg: "", photos/c.jpg: ""}
  solution: ls photos | wc -l > total.txt
  expect: {total.txt: "3"}
count-lines:
  instruction: Count the lines in poem.txt and save just the number in lines.txt.
  files: {poem.txt: "rain\non\nthe\nroof\n"}
  solution: wc -l < poem.txt > lines.txt
  expect: {lines.txt: "4"}
count-warnings:
  instruction: Count the lines of build.log that contain WARN, and save the number in warnings.txt.
  files: {build.log: "WARN old\nINFO ok\nWARN slow\n"}
  solution: grep -c WARN build.log > warnings.txt
  expect: {warnings.txt: "2"}
decode-message:
  instruction: The file message.b64 is encoded in base64. Decode it into message.txt.
  files: {message.b64: "bWVldCBhdCBub29uCg==\n"}
  solution: base64 -d message.b64 > message.txt
  expect: {message.txt: meet at noon}
delete-folder:
  instruction: Delete the folder build and all that is in it.
  files: {build/out/app.o: "", main.c: "int main;\n"}
  solution: rm -r build
  expect: {build: null, main.c: int main;}
delete-nested-bytecode:
  instruction: Delete every .pyc file anywhere below the folder src.
  files: {src/a.pyc: "", src/lib/b.pyc: "", src/lib/b.py: "pass\n"}
  solution: find src -name '*.pyc' -delete
  expect: {src/a.pyc: null, src/lib/b.pyc: null, src/lib/b.py: pass}
delete-temporary-files:
  instruction: Remove all the .tmp files in the current folder.
  files: {one.tmp: "", two.tmp: "", keep.txt: "kept\n"}
  solution: rm *.tmp
  expect: {one.tmp: null, two.tmp: null, keep.txt: kept}
drop-blank-lines:
  instruction: Remove the empty lines from letter.txt.
  files: {letter.txt: "dear all\n\nsee you soon\n\nbye\n"}
  solution: sed -i '/^$/d' letter.txt
  expect: {letter.txt: "dear all\nsee you soon\nbye"}
drop-comments:
  instruction: 'Delete the lines that start with # from rules.conf.'
  files: {rules.conf: "# ports\nallow 80\n# rest\ndeny all\n"}
  solution: sed -i '/^#/d' rules.conf
  expect: {rules.conf: "allow 80\ndeny all"}
drop-first-line:
  instruction: Remove the first line of scores.csv.
  files: {scores.csv: "team,points\nred,4\nblue,6\n"}
  solution: sed -i 1d scores.csv
  expect: {scores.csv: "red,4\nblue,6"}
encode-note:
  instruction: Encode note.txt in base64 and save the result as note.b64.
  files: {note.txt: "hello\n"}
  solution: base64 note.txt > note.b64
  expect: {note.b64: aGVsbG8K}
extract-archive:
  instruction: Unpack bundle.tar.gz into the current folder.
  setup: echo packed > inside.txt && tar czf bundle.tar.gz inside.txt && rm inside.txt
  solution: tar xzf bundle.tar.gz
  expect: {inside.txt: packed}
file-size:
  instruction: Write the size of data.bin in bytes, and nothing else, to size.txt.
  files: {data.bin: "abcdefghijk"}
  solution: stat -c %s data.bin > size.txt
  expect: {size.txt: "11"}
filter-failures:
  instruction: Save the lines of jobs.log that contain FAILED to failures.txt.
  files: {jobs.log: "sync OK\nmail FAILED\nprint FAILED\n"}
  solution: grep FAILED jobs.log > failures.txt
  expect: {failures.txt: "mail FAILED\nprint FAILED"}
first-column:
  instruction: Write the first column of the comma-separated file cities.csv to names.txt.
  files: {cities.csv: "Oslo,NO\nLima,PE\n"}
  solution: cut -d, -f1 cities.csv > names.txt
  expect: {names.txt: "Oslo\nLima"}
first-lines:
  instruction: Save the first two lines of story.txt as opening.txt.
  files: {story.txt: "once\nupon\na\ntime\n"}
  solution: head -2 story.txt > opening.txt
  expect: {opening.txt: "once\nupon"}
fix-spelling:
  instruction: Correct every "recieve" in guide.md to "receive".
  files: {guide.md: "we recieve and they recieve\n"}
  solution: sed -i 's/recieve/receive/g' guide.md
  expect: {guide.md: we receive and they receive}
flatten-folder:
  instruction: Move the files in the folder inbox up to the current folder, then remove inbox.
  files: {inbox/a.eml: "a\n", inbox/b.eml: "b\n"}
  solution: mv inbox/* . && rmdir inbox
  expect: {a.eml: a, b.eml: b, inbox: null}
gather-logs:
  instruction: Create a folder named logs and move all the .log files into it.
  files: {web.log: "w\n", db.log: "d\n", readme.txt: "r\n"}
  solution: mkdir logs && mv *.log logs
  expect: {logs/web.log: w, logs/db.log: d, web.log: null, readme.txt: r}
ignore-file:
  instruction: Create a .gitignore file that has the single line node_modules.
  solution: echo node_modules > .gitignore
  expect: {.gitignore: node_modules}
join-parts:
  instruction: Join part1.txt and part2.txt, in that order, into whole.txt.
  files: {part1.txt: "first\n", part2.txt: "second\n"}
  solution: cat part1.txt part2.txt > whole.txt
  expect: {whole.txt: "first\nsecond"}
largest-number:
  instruction: The file readings.txt has one number on each line. Write the largest to peak.txt.
  files: {readings.txt: "9\n120\n33\n"}
  solution: sort -n readings.txt | tail -1 > peak.txt
  expect: {peak.txt: "120"}
last-line:
  instruction: Save the last line of history.txt in latest.txt.
  files: {history.txt: "ls\npwd\nexit\n"}
  solution: tail -1 history.txt > latest.txt
  expect: {latest.txt: exit}
leave-out-debug:
  instruction: Write the lines of trace.log that do not contain DEBUG to quiet.log.
  files: {trace.log: "DEBUG a\nINFO b\nDEBUG c\nERROR d\n"}
  solution: grep -v DEBUG trace.log > quiet.log
  expect: {quiet.log: "INFO b\nERROR d"}
link-release:
  instruction: Create a symbolic link named current that points to the folder v2.
  files: {v2/app.txt: "two\n"}
  solution: ln -s v2 current
  expect: {current: {link: v2}}
list-folder:
  instruction: Write the names of the files in the folder music to playlist.txt, one on each line.
  files: {music/a.mp3: "", music/b.mp3: ""}
  solution: ls music > playlist.txt
  expect: {playlist.txt: "a.mp3\nb.mp3"}
lock-key:
  instruction: Make id.pem readable and writable by its owner, and by nobody else.
  files: {id.pem: "key\n"}
  solution: chmod 600 id.pem
  expect: {id.pem: {mode: "600"}}
lower-case:
  instruction: Write the text of shout.txt in lower case to calm.txt.
  files: {shout.txt: "KEEP OUT\n"}
  solution: tr A-Z a-z < shout.txt > calm.txt
  expect: {calm.txt: keep out}
make-executable:
  instruction: Give deploy.sh the permissions 755.
  files: {deploy.sh: "echo go\n"}
  solution: chmod 755 deploy.sh
  expect: {deploy.sh: {mode: "755"}}
make-nested-folders:
  instruction: Create the folder data/raw/2024.
  solution: mkdir -p data/raw/2024
  expect: {data/raw/2024/: ""}
make-package:
  instruction: Create a folder named shop that holds an empty file named __init__.py.
  solution: mkdir shop && touch shop/__init__.py
  expect: {shop/__init__.py: ""}
make-project:
  instruction: Create a folder named project with the subfolders src, tests and docs.
  solution: mkdir -p project/{src,tests,docs}
  expect: {project/src/: "", project/tests/: "", project/docs/: ""}
merge-and-sort:
  instruction: Combine the lines of team1.txt and team2.txt, sort them, and save them as roster.txt.
  files: {team1.txt: "mia\nben\n", team2.txt: "zoe\ncal\n"}
  solution: sort team1.txt team2.txt > roster.txt
  expect: {roster.txt: "ben\ncal\nmia\nzoe"}
move-report:
  instruction: Move report.pdf into the existing folder archive.
  files: {report.pdf: "pdf\n", archive/old.pdf: "old\n"}
  solution: mv report.pdf archive
  expect: {archive/report.pdf: pdf, report.pdf: null}
number-sequence:
  instruction: Write the numbers 1 to 5 to numbers.txt, one on each line.
  solution: seq 5 > numbers.txt
  expect: {numbers.txt: "1\n2\n3\n4\n5"}
pick-line:
  instruction: Save the third line of steps.txt as third.txt.
  files: {steps.txt: "wash\nchop\nfry\nserve\n"}
  solution: sed -n 3p steps.txt > third.txt
  expect: {third.txt: fry}
read-setting:
  instruction: The file service.env has a line PORT=something. Write only that value to port.txt.
  files: {service.env: "HOST=example\nPORT=8443\n"}
  solution: sed -n 's/^PORT=//p' service.env > port.txt
  expect: {port.txt: "8443"}
remove-entry:
  instruction: Remove the line "mallory" from allowed.txt.
  files: {allowed.txt: "alice\nmallory\nbob\n"}
  solution: sed -i '/^mallory$/d' allowed.txt
  expect: {allowed.txt: "alice\nbob"}
rename-draft:
  instruction: Rename draft.txt to final.txt.
  files: {draft.txt: "text\n"}
  solution: mv draft.txt final.txt
  expect: {final.txt: text, draft.txt: null}
rename-extensions:
  instruction: Change the extension of every .htm file in the current folder to .html.
  files: {index.htm: "i\n", about.htm: "a\n"}
  solution: for f in *.htm; do mv "$f" "${f}l"; done
  expect: {index.html: i, about.html: a, index.htm: null}
rename-with-space:
  instruction: Rename the file "my notes.txt" to my_notes.txt.
  files: {my notes.txt: "n\n"}
  solution: mv "my notes.txt" my_notes.txt
  expect: {my_notes.txt: "n", my notes.txt: null}
restore-backup:
  instruction: Replace users.db with its backup users.db.bak, and keep the backup.
  files: {users.db: "broken\n", users.db.bak: "good\n"}
  solution: cp users.db.bak users.db
  expect: {users.db: good, users.db.bak: good}
reverse-lines:
  instruction: Write the lines of queue.txt in reverse order to stack.txt.
  files: {queue.txt: "b\nc\na\n"}
  solution: tac queue.txt > stack.txt
  expect: {stack.txt: "a\nc\nb"}
rotate-log:
  instruction: Rename access.log to access.log.1, and create a new, empty access.log.
  files: {access.log: "GET /\n"}
  solution: mv access.log access.log.1 && touch access.log
  expect: {access.log.1: GET /, access.log: ""}
run-python-script:
  instruction: Run the Python script area.py and save what it prints in area.txt.
  files: {area.py: "print(6 * 7)\n"}
  solution: python3 area.py > area.txt
  expect: {area.txt: "42"}
run-shell-script:
  instruction: Make install.sh executable, and run it.
  files: {install.sh: "#!/bin/sh\necho yes > installed.txt\n"}
  solution: chmod +x install.sh && ./install.sh
  expect: {installed.txt: "yes"}
second-field:
  instruction: Each line of stock.txt has an item and an amount, separated by a space. Write the amounts to amounts.txt.
  files: {stock.txt: "nails 40\nbolts 15\n"}
  solution: awk '{print $2}' stock.txt > amounts.txt
  expect: {amounts.txt: "40\n15"}
shared-lines:
  instruction: Write the lines that are in both monday.txt and friday.txt to both.txt. The two files are sorted.
  files: {monday.txt: "ann\nbo\ncy\n", friday.txt: "bo\ncy\ndi\n"}
  solution: comm -12 monday.txt friday.txt > both.txt
  expect: {both.txt: "bo\ncy"}
sort-in-place:
  instruction: Sort the lines of groceries.txt alphabetically, in that same file.
  files: {groceries.txt: "milk\nbread\neggs\n"}
  solution: sort -o groceries.txt groceries.txt
  expect: {groceries.txt: "bread\neggs\nmilk"}
sort-numbers:
  instruction: Sort the numbers in ages.txt from smallest to largest, and save them as ordered.txt.
  files: {ages.txt: "40\n7\n100\n"}
  solution: sort -n ages.txt > ordered.txt
  expect: {ordered.txt: "7\n40\n100"}
sum-numbers:
  instruction: Add up the numbers in costs.txt, which has one on each line, and write the sum to sum.txt.
  files: {costs.txt: "5\n10\n20\n"}
  solution: awk '{s += $1} END {print s}' costs.txt > sum.txt
  expect: {sum.txt: "35"}
swap-files:
  instruction: Swap the contents of left.txt and right.txt.
  files: {left.txt: "L\n", right.txt: "R\n"}
  solution: mv left.txt t && mv right.txt left.txt && mv t right.txt
  expect: {left.txt: R, right.txt: L}
switch-off-debug:
  instruction: 'The file options.yml has the line "debug: true". Set it to false.'
  files: {options.yml: "name: demo\ndebug: true\n"}
  solution: sed -i 's/true/false/' options.yml
  expect: {options.yml: "name: demo\ndebug: false"}
touch-three:
  instruction: Create three empty files named red, green and blue.
  solution: touch red green blue
  expect: {red: "", green: "", blue: ""}
unique-emails:
  instruction: Write the lines of emails.txt to unique.txt, sorted and without duplicates.
  files: {emails.txt: "b@x\na@x\nb@x\n"}
  solution: sort -u emails.txt > unique.txt
  expect: {unique.txt: "a@x\nb@x"}
unzip-log:
  instruction: Decompress old.log.gz, so that old.log exists.
  setup: echo ancient > old.log && gzip old.log
  solution: gunzip old.log.gz
  expect: {old.log: ancient}
upgrade-links:
  instruction: Change http:// to https:// throughout links.txt.
  files: {links.txt: "http://a.test\nhttp://b.test\n"}
  solution: sed -i 's|http://|https://|g' links.txt
  expect: {links.txt: "https://a.test\nhttps://b.test"}
upper-case:
  instruction: Save an upper-case copy of title.txt as banner.txt.
  files: {title.txt: "grand opening\n"}
  solution: tr a-z A-Z < title.txt > banner.txt
  expect: {banner.txt: GRAND OPENING}
word-count:
  instruction: Write how many words essay.txt has, as a bare number, to words.txt.
  files: {essay.txt: "one two three\nfour five\n"}
  solution: wc -w < essay.txt > words.txt
  expect: {words.txt: "5"}
write-greeting:
  instruction: Create the file hello.txt with the text "Good morning".
  solution: echo "Good morning" > hello.txt
  expect: {hello.txt: Good morning}
write-into-new-folder:
  instruction: Create the file config/mode.txt with the word production in it. The folder does not exist yet.
  solution: mkdir config && echo production > config/mode.txt
  expect: {config/mode.txt: production}
write-two-lines:
  instruction: Create todo.txt with "buy milk" on its first line and "call home" on its second.
  solution: printf 'buy milk\ncall home\n' > todo.txt
  expect: {todo.txt: "buy milk\ncall home"}
write-working-folder:
  instruction: Save the full path of the current folder in where.txt.
  solution: pwd > where.txt
  expect: {where.txt: /app}
