import json, sqlite3, sys, time
import pandas

csv_path, database_path = sys.argv[1:]
start_time = time.perf_counter()
with sqlite3.connect(database_path) as connection:
    pandas.read_csv(csv_path, dtype=str).to_sql("notes", connection, index=False)
print(json.dumps({"seconds": time.perf_counter() - start_time}))
