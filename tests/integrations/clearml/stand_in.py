"""A small ClearML server. `test_stand_in.py` holds it to recordings of a real one."""

import base64
import json
import re
import time
import uuid
from datetime import UTC, datetime

from aiohttp import web

KEYS = ("access", "hush-hush-secret")
_NEXT = {
    "created": "queued in_progress",
    "queued": "created in_progress stopped",
    "in_progress": "created stopped failed completed",
    "stopped": "created queued in_progress failed completed closed publishing published",
    "failed": "created queued stopped published",
    "completed": "created in_progress published",
    "closed": "created stopped failed publishing published",
    "publishing": "published",
    "published": "",
}


class Refusal(Exception):
    pass


def now():
    return datetime.now(UTC).isoformat()


class StandIn:
    def __init__(self):
        self.tasks, self.queues, self.tokens = {}, {}, {}  # the last with when each expires
        self.role, self.api_version = "user", "2.34"

    def app(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{action}", self._handle)
        return app

    async def _handle(self, request):
        action, header = request.match_info["action"], request.headers.get("Authorization", "")
        has_keys = header == f"Basic {base64.b64encode(':'.join(KEYS).encode()).decode()}"
        has_token = time.time() < self.tokens.get(header.removeprefix("Bearer "), 0)
        if action == "auth.login" and (has_keys or has_token):
            code, subcode, data = 200, 0, self._log_in(**json.loads(await request.text() or "{}"))
        elif not has_token:
            code, subcode, data = 401, 22 if action == "auth.login" else 30, {}
        else:
            code, subcode, data = self.call(action, json.loads(await request.text()))
        meta = {"result_code": code, "result_subcode": subcode, "result_msg": f"code {subcode}"}
        return web.json_response({"meta": meta, "data": data}, status=code)

    def _log_in(self, expiration_sec=30 * 86400):
        claims = {"exp": int(time.time()) + expiration_sec, "identity": {"role": self.role}}
        claims["api_version"] = self.api_version
        parts = ({"alg": "HS256", "typ": "JWT"}, claims, uuid.uuid4().hex)
        token = ".".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode() for p in parts)
        self.tokens[token := token.replace("=", "")] = claims["exp"]
        return {"token": token}

    def call(self, action, body):
        if (method := getattr(self, action.replace(".", "_"), None)) is None:
            return 404, 0, {}
        try:
            return 200, 0, method(**body)
        except Refusal as refusal:
            return 400, refusal.args[0], {}

    def add_task(self, task_id, status="created", **fields):
        blank = {
            "status_reason": "",
            "status_message": "",
            "status_changed": now(),
            "execution": {},
        }
        self.tasks[task_id] = {"id": task_id, "status": status, **blank, **fields}
        return {"id": task_id}

    def _task(self, task):
        if task not in self.tasks:
            raise Refusal(101)
        return self.tasks[task]

    def _entries(self, queue):
        if queue not in self.queues:
            raise Refusal(12 if queue is None else 701)
        return self.queues[queue]["entries"]

    def _drop(self, queue, task):
        entries = self.queues.get(queue, {}).get("entries", [])
        entries[:] = [entry for entry in entries if entry["task"] != task]

    def _change(self, task, status, status_reason="", status_message="", force=False):
        stored = self._task(task)
        if not force and status not in (stored["status"], *_NEXT[stored["status"]].split()):
            raise Refusal(110)
        fields = {
            "status": status,
            "status_reason": status_reason,
            "status_message": status_message,
        }
        stored.update(fields, status_changed=now())
        if status == "queued" and "development" in stored.get("system_tags", ()):
            stored["system_tags"].remove("development")
        return {"updated": 1, "fields": fields}

    def queues_create(self, name):
        if len(name) < 3:
            raise Refusal(12)
        if any(each["name"] == name for each in self.queues.values()):
            raise Refusal(801)
        queue = uuid.uuid4().hex
        self.queues[queue] = {"id": queue, "name": name, "entries": []}
        return {"id": queue}

    def queues_delete(self, queue):
        if self._entries(queue):
            raise Refusal(702)
        del self.queues[queue]
        return {"deleted": 1}

    def queues_get_all(self, name, **_):
        return {"queues": [q for q in self.queues.values() if re.search(name, q["name"])]}

    def queues_get_by_id(self, queue, **_):
        return {"queue": {"id": queue, "entries": self._entries(queue)}}

    def queues_peek_task(self, queue):
        return {"task": next((entry["task"] for entry in self._entries(queue)), None)}

    def queues_get_next_task(self, queue=None, task=None, **_):
        entries = self._entries(queue)
        if not entries or task not in (None, entries[0]["task"]):
            return {}
        if self.tasks[entries[0]["task"]]["status"] == "stopped":
            self._change(entries[0]["task"], "queued")
        return {"entry": entries.pop(0)}

    def queues_remove_task(self, queue, task):
        if all(entry["task"] != task for entry in self._entries(queue)):
            raise Refusal(703)
        self._drop(queue, task)
        return {"removed": 1}

    def tasks_create(self, **fields):
        return self.add_task(uuid.uuid4().hex, **fields)

    def tasks_delete(self, task, **_):
        self._drop(self.tasks.pop(task)["execution"].get("queue"), task)
        return {"deleted": True}

    def tasks_get_by_id(self, task):
        return {"task": self._task(task)}

    def tasks_get_all(self, **query):
        ids = query.get("id") or self.tasks
        found = [self.tasks[each] for each in ids if each in self.tasks]
        if only := {field.partition(".")[0] for field in query.get("only_fields", ())}:
            found = [{name: task[name] for name in only & task.keys()} for task in found]
        return {"tasks": found}

    def tasks_update(self, task, **fields):
        self._task(task).update(fields)
        return {"updated": 1}

    def tasks_edit(self, task, force=False, **fields):
        if not force and self._task(task)["status"] != "created":
            raise Refusal(110)
        return self.tasks_update(task, **fields)

    def tasks_edit_hyper_params(self, task, hyperparams):
        sections = self._task(task).setdefault("hyperparams", {})
        for item in hyperparams:
            sections.setdefault(item["section"], {})[item["name"]] = item
        return {"updated": 1}

    def tasks_edit_runtime(self, task, **_):
        return {"updated": int(bool(self._task(task)))}

    def tasks_enqueue(self, task, queue, update_execution_queue=True, **change):
        stored = self._task(task)
        before = stored["status"]
        if not update_execution_queue and before != "queued":
            raise Refusal(12)
        reply = self._change(task, "queued", **change)
        if queue not in self.queues or any(e["task"] == task for e in self._entries(queue)):
            self._change(task, before, "failed enqueueing", force=True)
            stored["enqueue_status"] = None
            raise Refusal(706 if queue in self.queues else 701)
        stored["enqueue_status"] = (before == "queued" and stored.get("enqueue_status")) or before
        for other in self.queues.keys() - {queue}:
            self._drop(other, task)
        self._entries(queue).append({"task": task, "added": now()})
        if update_execution_queue:
            stored["execution"] = {"queue": queue}
        return reply

    def tasks_dequeue(self, task, new_status=None, **change):
        stored = self.tasks.get(task, {"status": None})
        if stored["status"] not in ("queued", "in_progress"):
            return {"updated": 0}
        if stored["status"] == "queued":
            self._drop(stored["execution"].get("queue"), task)
        before, stored["enqueue_status"] = stored.get("enqueue_status"), None
        return self._change(task, new_status or before or "created", **change | {"force": True})

    def tasks_stop(self, task, **change):
        stored = self._task(task)
        if stored["status"] == "queued":
            self._drop(stored["execution"].get("queue"), task)
        elif stored.get("last_worker") and "development" not in stored.get("system_tags", ()):
            return self._change(task, stored["status"], status_message="stopping", **change)
        return self._change(task, "stopped", status_message="Stopped by tests", **change)

    def tasks_started(self, task, **change):
        return self._change(task, "in_progress", **change)

    def tasks_stopped(self, task, **change):
        return self._change(task, "stopped", **change)

    def tasks_failed(self, task, **change):
        return self._change(task, "failed", **change)

    def tasks_completed(self, task, **change):
        return self._change(task, "completed", **change)

    def workers_status_report(self, worker, task, **_):
        self._task(task)["last_worker"] = worker
        return {}

    def events_add_batch(self, **_):
        return {"added": 1}
