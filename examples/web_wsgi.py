"""A frame for each request of a Flask application. It asks itself a few, and ends.

tickscope run examples/web_wsgi.py
"""

import time

from flask import Flask

import tickscope as ts
from tickscope.integrations.wsgi import Middleware

app = Flask(__name__)
app.wsgi_app = Middleware(app.wsgi_app)  # type: ignore[method-assign]


@app.get("/users/<int:number>")
def user(number: int) -> dict[str, int]:
    with ts.zone("query"):
        time.sleep(0.01)
    return {"id": number}


if __name__ == "__main__":
    for number in range(4):
        with app.test_client().get(f"/users/{number}") as response:
            print(response.json)
