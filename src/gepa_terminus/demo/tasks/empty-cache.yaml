category: housekeeping
difficulty: easy
instruction: |-
  Empty the folder /app/cache completely. The folder itself must stay, and nothing outside it may be
  deleted.
setup: |
  mkdir -p cache/thumbs cache/.partial originals
  echo stale > cache/page-1.html
  echo stale > cache/thumbs/cover.png
  echo stale > cache/.partial/page-2.html
  echo 4121 > cache/.lock
  echo precious > originals/cover.png
  ln -s /app/originals cache/source
solution: |
  find cache -mindepth 1 -delete
mistake:
  habit: hidden-files
  attempt: |
    rm -rf cache/*
tests: |
  from pathlib import Path

  CACHE = Path("/app/cache")


  def remaining():
      assert CACHE.is_dir(), "the cache folder itself was removed"
      return sorted(entry.name for entry in CACHE.iterdir())


  def test_pages():
      left = [name for name in remaining() if not name.startswith(".")]
      assert not left, f"the cache still holds {left}"


  def test_bookkeeping():
      left = [name for name in remaining() if name.startswith(".")]
      assert not left, f"hidden entries are still in the cache: {left}"


  def test_originals():
      assert Path("/app/originals/cover.png").is_file(), "a file outside the cache was deleted"
