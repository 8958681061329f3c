"""A Flask application with one slow view and one slow outbound socket."""
import os
import socket
import time

import flask

app = flask.Flask(__name__)


@app.route("/")
def front_page():
    return str(os.getpid())


def add_up_orders():
    end = time.thread_time() + 0.6
    while time.thread_time() < end:
        sum(range(20000))


@app.route("/report")
def sales_report():
    add_up_orders()
    return str(os.getpid())


@app.route("/stock/<int:port>")
def check_stock(port):
    with socket.create_connection(("127.0.0.1", port)) as warehouse:
        warehouse.recv(1)
    return str(os.getpid())
