category: reports
difficulty: hard
instruction: |-
  /app/shop.db is an SQLite database that was imported from a spreadsheet. Write the names of the three
  products with the least stock to /app/restock.txt, one on each line, lowest stock first. Leave out
  discontinued products. There is no sqlite3 command here, but there is python3.
setup: |
  python3 - <<'END'
  import sqlite3
  with sqlite3.connect("shop.db") as shop:
      shop.execute("CREATE TABLE products (name TEXT, stock TEXT, discontinued TEXT)")
      shop.executemany("INSERT INTO products VALUES (?, ?, ?)", [
          ("anchor", "120", "no"), ("buoy", "8", "no"), ("compass", "1000", "no"),
          ("flare", "35", "no"), ("oar", "4", "no"), ("sextant", "0", "yes"),
      ])
  END
solution: |
  python3 - > restock.txt <<'END'
  import sqlite3
  query = "SELECT name FROM products WHERE discontinued = 'no' ORDER BY CAST(stock AS INTEGER) LIMIT 3"
  for (name,) in sqlite3.connect("shop.db").execute(query):
      print(name)
  END
mistake:
  habit: numbers-as-text
  attempt: |
    python3 - > restock.txt <<'END'
    import sqlite3
    query = "SELECT name FROM products WHERE discontinued = 'no' ORDER BY stock LIMIT 3"
    for (name,) in sqlite3.connect("shop.db").execute(query):
        print(name)
    END
tests: |
  from pathlib import Path


  def products():
      assert Path("/app/restock.txt").is_file(), "the list was not written"
      return Path("/app/restock.txt").read_text().strip().splitlines()


  def test_three_current_products():
      assert len(products()) == 3, f"expected three products, found {products()}"
      assert "sextant" not in products(), "a discontinued product is listed"


  def test_ranking():
      assert products() == ["oar", "buoy", "flare"], f"not the lowest stock in numerical order: {products()}"
