category: housekeeping
difficulty: medium
instruction: |-
  The database has moved from db1.internal to db2.internal. Update every file under /app/service that
  mentions the old host, and change nothing else.
setup: |
  mkdir -p service/jobs
  printf 'host: db1.internal\nuser: db1_internal\n' > service/settings.yaml
  echo 'pg_dump -h db1.internal shop' > service/jobs/nightly.sh
  echo 'DATABASE_URL=postgres://db1.internal/shop' > service/.env
solution: |
  grep -rlZF db1.internal service | xargs -0 sed -i 's/db1\.internal/db2.internal/g'
mistake:
  habit: hidden-files
  attempt: |
    grep -rlZF db1.internal service/* | xargs -0 sed -i 's/db1\.internal/db2.internal/g'
tests: |
  from pathlib import Path


  def text(name):
      return Path("/app/service", name).read_text()


  def test_settings_and_jobs():
      assert "host: db2.internal" in text("settings.yaml"), "the settings do not name the new host"
      assert text("jobs/nightly.sh").strip() == "pg_dump -h db2.internal shop", "the nightly job is wrong"


  def test_environment():
      assert "//db2.internal/shop" in text(".env"), "a hidden file does not name the new host"


  def test_user_name():
      assert "user: db1_internal" in text("settings.yaml"), "the user name is no host, but it was changed"
