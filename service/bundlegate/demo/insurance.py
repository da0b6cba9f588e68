"""The sample Tool Service. Its data is made up and lives in memory; manifest.json describes its tools."""

from importlib.resources import files
from typing import Any

from litestar import Litestar

from bundlegate.jsontext import shown
from bundlegate.toolservice import ToolError, tool_service

Record = dict[str, Any]

_ACTIVE = "정상"
_FIELDS = ("contractNo", "customer", "product", "status", "startDate", "monthlyPremiumWon")
_CONTRACTS = [
    ("C-1001", "고객 A", "실손의료보험", _ACTIVE, "2023-03-01", 42_000),
    ("C-1002", "고객 A", "운전자보험", "만기", "2021-07-15", 15_000),
    ("C-1003", "고객 B", "종신보험", _ACTIVE, "2024-11-20", 180_000),
    ("C-1004", "고객 C", "암보험", "실효", "2022-05-09", 56_000),
]


class Insurer:
    def __init__(self) -> None:
        self._contracts: dict[str, Record] = {row[0]: dict(zip(_FIELDS, row, strict=True)) for row in _CONTRACTS}
        self._claims: dict[str, list[Record]] = {number: [] for number in self._contracts}
        self._claims["C-1001"].append({"claimNo": "CL-1", "amountWon": 85_000, "reason": "통원 치료"})

    async def inquire(self, arguments: Record) -> Record:
        number = arguments["contractNo"]
        if number not in self._contracts:
            raise ToolError(404, f"계약 {shown(number)}이(가) 없습니다. processing.contract.search로 찾아보세요.")
        return self._contracts[number]

    async def search(self, arguments: Record) -> Record:
        customer, status = arguments.get("customer", ""), arguments.get("status")
        found = [c for c in self._contracts.values() if customer in c["customer"] and status in (None, c["status"])]
        return {"contracts": found}

    async def summarize_claims(self, arguments: Record) -> Record:
        number = (await self.inquire(arguments))["contractNo"]
        claims = self._claims[number]
        return {"contractNo": number, "totalAmountWon": sum(claim["amountWon"] for claim in claims), "claims": claims}

    async def register_claim(self, arguments: Record) -> Record:
        contract = await self.inquire(arguments)
        if contract["status"] != _ACTIVE:
            raise ToolError(409, f"{contract['status']} 상태의 계약에는 청구할 수 없습니다. 정상 계약만 가능합니다.")
        claim = {
            "claimNo": f"CL-{sum(map(len, self._claims.values())) + 1}",
            "amountWon": int(arguments["amountWon"]),  # 3000.0 is an integer to JSON Schema
            "reason": arguments["reason"],
        }
        self._claims[contract["contractNo"]].append(claim)
        return claim


def insurance_service(key: str) -> Litestar:
    insurer = Insurer()
    tools = {
        "processing.contract.inquiry": insurer.inquire,
        "processing.contract.search": insurer.search,
        "processing.claim.summary": insurer.summarize_claims,
        "processing.claim.register": insurer.register_claim,
    }
    return tool_service(files("bundlegate.demo").joinpath("manifest.json").read_bytes(), tools, key=key)
