category: batch-jobs
difficulty: easy
instruction: |-
  The folder /app/minutes holds meeting notes. Copy each line that starts with "ACTION:" into
  /app/actions.txt, unchanged and in any order.
setup: |
  mkdir minutes
  printf 'Present: all\nACTION: book the hall\n' > minutes/january.txt
  printf 'No ACTION: needed on parking\nACTION: order chairs\n' > minutes/february.txt
  printf 'ACTION: renew the insurance\nClosed at nine\n' > 'minutes/annual general meeting.txt'
solution: |
  grep -rh '^ACTION:' minutes > actions.txt
mistake:
  habit: spaces-in-names
  attempt: |
    for notes in $(ls minutes); do grep '^ACTION:' minutes/$notes; done > actions.txt
tests: |
  from pathlib import Path

  MONTHLY = {"ACTION: book the hall", "ACTION: order chairs"}
  ANNUAL = {"ACTION: renew the insurance"}


  def actions():
      assert Path("/app/actions.txt").is_file(), "the list of actions was not written"
      return set(Path("/app/actions.txt").read_text().strip().splitlines())


  def test_monthly_meetings():
      assert MONTHLY <= actions(), f"actions are missing: {sorted(MONTHLY - actions())}"


  def test_annual_meeting():
      assert ANNUAL <= actions(), "nothing was collected from the file with spaces in its name"


  def test_other_lines():
      extra = actions() - MONTHLY - ANNUAL
      assert not extra, f"these lines do not belong in the list: {sorted(extra)}"
