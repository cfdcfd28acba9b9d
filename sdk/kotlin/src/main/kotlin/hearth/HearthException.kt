package hearth

import hearth.rest.models.Problem
import kotlinx.serialization.SerializationException
import okhttp3.Response
import java.io.IOException

/** An error response of the server or, with [status] 0, a turn that failed. */
class HearthException(
    val status: Int,
    /** Stable, such as `session_not_found`. Empty if the response came from something else, such as a proxy. */
    val code: String,
    val detail: String,
    /** The delay that a 429 or 503 asks for. */
    val retryAfterSeconds: Int? = null,
    val problem: Problem? = null,
) : IOException(if (code.isEmpty()) detail else "$detail ($code)")

internal fun Response.toHearthException(): HearthException {
    val problem = try {
        json.decodeFromString<Problem>(body.string())
    } catch (_: SerializationException) {
        null
    }
    val detail = problem?.detail ?: "${request.url.host} returned $code without a Hearth problem document."
    return HearthException(code, problem?.code.orEmpty(), detail, header("Retry-After")?.toIntOrNull(), problem)
}
