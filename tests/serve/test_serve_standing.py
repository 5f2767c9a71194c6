"""The forecast that is kept ready."""

import asyncio

from citycast.serve import intake, outlook
from citycast.serve.bodies import JSON
from citycast.serve.files import Files
from citycast.serve.routes.standing import StandingForecast
from citycast.serve.service import Service
from citycast.serve.stored_readings import NotReadyError
from services import saved


def test_one_that_cannot_be_made_is_not_tried_again_until_the_readings_change(fitted, table, tmp_path, monkeypatch):
    service = Service(Files(saved(fitted, tmp_path), [], {}, "cpu", None), tmp_path / "store", None)
    standing, tries = StandingForecast(service, JSON), []

    def refused(_):
        tries.append(service.cutoff())
        raise NotReadyError("The covariates do not reach far enough.")

    async def follow():
        await service.turns.intake.do(lambda: intake.take(service, table[:-2], intake.Terms()))
        await standing.reply()
        service.turns.answers.submit(lambda: None).result()
        monkeypatch.setattr(outlook, "current", refused)
        for row in (table[-2:-1], table[-1:]):
            await service.turns.intake.do(lambda row=row: intake.take(service, row, intake.Terms()))
            for _ in range(3):
                await standing.keep_ready()

    asyncio.run(follow())
    service.store.close()
    assert len(tries) == len(set(tries)) == 2
