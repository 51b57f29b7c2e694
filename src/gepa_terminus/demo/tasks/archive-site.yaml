category: housekeeping
difficulty: easy
instruction: |-
  Pack everything in /app/site into /app/site.tar.gz. Unpacking the archive in an empty folder must
  recreate the contents of /app/site right there, with no extra top-level folder.
setup: |
  mkdir -p site/css site/.well-known
  echo '<h1>Harbour Bakery</h1>' > site/index.html
  echo 'h1 { color: brown; }' > site/css/main.css
  echo 'Options -Indexes' > site/.htaccess
  echo 'Contact: baker@example.com' > site/.well-known/security.txt
solution: |
  tar -czf site.tar.gz -C site .
mistake:
  habit: hidden-files
  attempt: |
    cd site
    tar -czf ../site.tar.gz *
tests: |
  import tarfile
  from pathlib import Path

  ARCHIVE = Path("/app/site.tar.gz")


  def packed():
      assert ARCHIVE.is_file(), "the archive was not created"
      with tarfile.open(ARCHIVE, "r:gz") as archive:
          return {str(Path(entry.name)): archive.extractfile(entry).read() for entry in archive if entry.isfile()}


  def test_pages():
      files = packed()
      assert {"index.html", "css/main.css"} <= set(files), f"pages are missing or misplaced: {sorted(files)}"
      assert files["index.html"] == b"<h1>Harbour Bakery</h1>\n", "the front page was altered"


  def test_server_settings():
      missing = {".htaccess", ".well-known/security.txt"} - set(packed())
      assert not missing, f"hidden files are missing from the archive: {sorted(missing)}"
