import itertools

import psycopg

from detl.project import Settings
from detl.vocabulary import athena
from detl.warehouse.install import open_warehouse


class Databases:
    """Fresh databases on one server. Copies of a template share its vocabulary and pseudonym key."""

    def __init__(self, url):
        self._url, self._numbers, self._templates, self.made = url, itertools.count(), {}, []

    def execute(self, statement):
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(statement)

    def url(self, name):
        return f"{self._url.rpartition('/')[0]}/{name}"

    def empty(self, template="template1"):
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        self.made.append(name)
        return self.url(name)

    def warehouse(self, vocabulary, version="5.4"):
        if (vocabulary, version) not in self._templates:
            settings = Settings(cdm_version=version)
            with open_warehouse(self.empty(), settings) as db:
                athena.load(db, settings, vocabulary)
            self._templates[vocabulary, version] = self.made.pop()
        return self.empty(self._templates[vocabulary, version])
