"""The sample REST service, which knows nothing of the gateway. Litestar writes its OpenAPI document."""

from typing import Annotated, Literal

from litestar import Litestar, delete, get, post
from litestar.exceptions import NotFoundException
from litestar.openapi import OpenAPIConfig
from litestar.params import Parameter
from msgspec import Meta, Struct

DOCUMENT_PATH = "/schema/openapi.json"

Category = Literal["건강", "생명", "자동차"]
Code = Annotated[str, Parameter(description="상품 코드 (예: P-100)")]


class Product(Struct, frozen=True, rename="camel"):
    code: str
    name: str
    category: Category
    base_premium_won: int


class Applicant(Struct):
    age: Annotated[int, Meta(ge=0, le=80, description="만 나이")]
    smoker: bool = False


class Quote(Struct, rename="camel"):
    code: str
    monthly_premium_won: int


_PRODUCTS = [
    Product("P-100", "실손의료보험", "건강", 30_000),
    Product("P-200", "암보험", "건강", 40_000),
    Product("P-300", "종신보험", "생명", 120_000),
    Product("P-400", "운전자보험", "자동차", 10_000),
]


def product_service() -> Litestar:
    on_sale = {product.code: product for product in _PRODUCTS}

    def found(code: str) -> Product:
        if code not in on_sale:
            raise NotFoundException("그런 코드의 상품이 없습니다. 상품 목록에서 찾아보세요.")
        return on_sale[code]

    @get("/products", operation_id="listProducts", summary="판매 중인 보험 상품을 찾습니다")
    async def list_products(category: Category | None = None) -> list[Product]:
        return [product for product in on_sale.values() if category in (None, product.category)]

    @get("/products/{code:str}", operation_id="getProduct", summary="보험 상품 하나를 조회합니다")
    async def get_product(code: Code) -> Product:
        return found(code)

    @post("/products/{code:str}/quotes", operation_id="quotePremium", summary="월 보험료를 계산합니다", status_code=200)
    async def quote_premium(code: Code, data: Applicant) -> Quote:
        return Quote(code, found(code).base_premium_won * (100 + data.age + 20 * data.smoker) // 100)

    @delete("/products/{code:str}", operation_id="withdrawProduct", summary="상품의 판매를 중지합니다")
    async def withdraw_product(code: Code) -> None:
        del on_sale[found(code).code]

    return Litestar(
        [list_products, get_product, quote_premium, withdraw_product],
        openapi_config=OpenAPIConfig("보험 상품", "1.0.0"),
        debug=False,
        pdb_on_exception=False,
        logging_config=None,
    )
