"""CI/CD pipelines and their jobs."""

from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.dates import iso_time
from bundlegate_gitlab.errors import invalid, not_found
from bundlegate_gitlab.results import Json, numbered, pick, plain
from bundlegate_gitlab.subjects.job_logs import log_window
from bundlegate_gitlab.targets import global_id, number_of, plain_id, project_of, project_path
from bundlegate_gitlab_contract import pipelines as models

_ROW = " fragment Row on Pipeline { id status ref sha project { fullPath webUrl } }"
_JOBS = """query($path: ID!, $id: CiPipelineID!, $kind: CiJobKind!, $statuses: [CiJobStatus!], $bridges: Boolean!,
  $first: Int, $after: String) { project(fullPath: $path) { pipeline(id: $id) {
    items: jobs(jobKind: $kind, retried: false, statuses: $statuses, first: $first, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id name status allowFailure duration stage { name } downstreamPipeline @include(if: $bridges) { ...Row } }
    }
} } }"""
_DOWNSTREAM = """query($path: ID!, $id: CiPipelineID!, $first: Int, $after: String) { project(fullPath: $path) {
  pipeline(id: $id) {
    items: downstream(first: $first, after: $after) { pageInfo { hasNextPage endCursor } nodes { ...Row } }
  }
} }"""
_MUTATIONS = {
    "retry": "mutation($id: CiPipelineID!) { pipelineRetry(input: {id: $id}) { errors pipeline { ...Row } } }",
    "cancel": "mutation($id: CiPipelineID!) { pipelineCancel(input: {id: $id}) { errors pipeline { ...Row } } }",
}
_PIPELINE_ROW = "id name status ref sha source created_at updated_at web_url"
_PIPELINE = f"{_PIPELINE_ROW} started_at finished_at duration coverage yaml_errors user=user.username"
_JOB_ROW = "id name stage status allow_failure failure_reason duration web_url"
_JOB = f"{_JOB_ROW} ref sha=commit.id pipeline_id=pipeline.id created_at started_at finished_at erased_at"
_FINISHED = ("success", "failed", "canceled", "skipped")


async def get_pipeline(gitlab: GitLab, args: models.GetPipeline) -> Json:
    project = plain_id(args.id)
    pipeline = pick(await gitlab.get(route("/projects/{}/pipelines/{}", project, args.pipeline_id)), _PIPELINE)
    if not args.include:
        return pipeline
    [facet] = args.include
    variables: Json = {"id": global_id("Ci::Pipeline", args.pipeline_id), "first": args.first, "after": args.after}
    if facet == "jobs":
        variables |= {"kind": "BUILD", "bridges": False, "statuses": args.job_status and [args.job_status.upper()]}
    elif facet == "bridge_jobs":
        variables |= {"kind": "BRIDGE", "bridges": True}
    document, row = (_DOWNSTREAM, _pipeline_node) if facet == "downstream_pipelines" else (_JOBS, _job_node)
    data = await gitlab.query(document + _ROW, path=await project_path(gitlab, project), **variables)
    if not (items := ((data["project"] or {}).get("pipeline") or {}).get("items")):
        raise not_found(f"The pipeline's list of {facet}")
    rows = [row(node) for node in items["nodes"] or () if node]
    return pipeline | {facet: rows, "page_info": plain(items["pageInfo"])}


async def get_pipeline_jobs(gitlab: GitLab, args: models.GetPipelineJobs) -> Json:
    path = route("/projects/{}/pipelines/{}/jobs", plain_id(args.id), args.pipeline_id)
    page = await gitlab.page(path, page=args.page, per_page=args.per_page)
    return numbered("jobs", [pick(job, _JOB_ROW) for job in page.items], page)


async def get_job(gitlab: GitLab, args: models.GetJob) -> Json:
    path = route("/projects/{}/jobs/{}", plain_id(args.id), args.job_id)
    if (found := await gitlab.find(path)) is None:
        raise not_found("The job (for a trigger job, use get_pipeline with include bridge_jobs)")
    job = pick(found, _JOB)
    if args.include:
        finished = job["status"] in _FINISHED
        job["log"] = await log_window(gitlab, f"{path}/trace", args.byte_offset, args.byte_limit, finished=finished)
    return job


async def list_pipelines(gitlab: GitLab, args: models.ListPipelines) -> Json:
    query = args.model_dump(exclude={"id"})
    query |= {name: iso_time(query[name], name) for name in ("created_after", "created_before")}
    page = await gitlab.page(route("/projects/{}/pipelines", plain_id(args.id)), **query)
    return numbered("pipelines", [pick(pipeline, _PIPELINE_ROW) for pipeline in page.items], page)


async def save_pipeline(gitlab: GitLab, args: models.SavePipeline) -> Json:
    # These two may come without a project, which REST would need.
    if args.pipeline_id is not None and args.action in _MUTATIONS:
        if args.url or args.project_id:
            # An iid given by mistake is the ID of another project's pipeline.
            project = await project_of(gitlab, args.url, args.project_id)
            await gitlab.get(route("/projects/{}/pipelines/{}", project, args.pipeline_id))
        payload = await gitlab.mutate(_MUTATIONS[args.action] + _ROW, id=global_id("Ci::Pipeline", args.pipeline_id))
        pipeline = _pipeline_node(payload["pipeline"]) if payload["pipeline"] else {"id": args.pipeline_id}
        return {"action": args.action, **pipeline}
    project = await project_of(gitlab, args.url, args.project_id)
    if args.pipeline_id is not None:
        return await _rename(gitlab, project, args.pipeline_id, args.name or "")
    body = given(**args.model_dump(include={"ref", "variables", "inputs"}))
    created = await gitlab.write("POST", route("/projects/{}/pipeline", project), body)
    return {"action": "create", **pick(created, _PIPELINE_ROW)}


async def manage_pipeline(gitlab: GitLab, args: models.ManagePipeline) -> Json:
    # A null or blank name has been refused, so None means that the caller left it out. The schema admits null only
    # so that a gateway with lenientArguments does not drop it.
    if args.name is not None:
        return await _rename(gitlab, plain_id(args.id), args.pipeline_id, args.name)
    await gitlab.write("DELETE", route("/projects/{}/pipelines/{}", plain_id(args.id), args.pipeline_id))
    return {"action": "delete", "id": args.pipeline_id}


async def _rename(gitlab: GitLab, project: str, pipeline_id: int, name: str) -> Json:
    if not name.strip():
        raise invalid("name must not be blank.")
    path = route("/projects/{}/pipelines/{}/metadata", project, pipeline_id)
    return {"action": "update", **pick(await gitlab.write("PUT", path, {"name": name}), _PIPELINE_ROW)}


def _as_in_rest(node: Json) -> Json:
    """The other tools take a number as an ID, and a status in lower case."""
    return {"id": number_of(node["id"]), "status": node["status"] and node["status"].lower()}


def _pipeline_node(node: Json) -> Json:
    row = _as_in_rest(node) | pick(node, "ref sha project_full_path=project.fullPath")
    return row | {"web_url": node["project"] and f"{node['project']['webUrl']}/-/pipelines/{row['id']}"}


def _job_node(node: Json) -> Json:
    row = _as_in_rest(node) | pick(node, "name stage=stage.name allow_failure=allowFailure duration")
    if "downstreamPipeline" in node:
        row["downstream_pipeline"] = node["downstreamPipeline"] and _pipeline_node(node["downstreamPipeline"])
    return row
