package hearth

import hearth.rest.infrastructure.RequestConfig
import hearth.rest.infrastructure.Serializer
import hearth.rest.models.AgentEvent
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.channels.awaitClose
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.buffer
import kotlinx.coroutines.flow.callbackFlow
import kotlinx.coroutines.flow.catch
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.mapNotNull
import kotlinx.serialization.json.Json
import okhttp3.HttpUrl
import okhttp3.MediaType.Companion.toMediaType
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody.Companion.toRequestBody
import okhttp3.Response
import okhttp3.sse.EventSource
import okhttp3.sse.EventSourceListener
import okhttp3.sse.EventSources
import java.io.EOFException
import java.io.IOException
import java.util.concurrent.TimeUnit

/** The generated calls share this. Their default would send absent fields as null. */
internal val json: Json = run {
    Serializer.kotlinxSerializationJsonConfiguration = { encodeDefaults = false }
    Serializer.kotlinxSerializationJson
}

/** Other types come from a newer server and are skipped. */
private val knownEventTypes = setOf(
    "turn_started",
    "progress",
    "text_message",
    "reasoning",
    "function_call",
    "function_response",
    "compacted",
    "warning",
    "turn_finished",
)

/** The text deltas. */
fun Flow<AgentEvent>.textTokens(): Flow<String> =
    mapNotNull { event -> (event as? AgentEvent.TextMessageWrapper)?.value?.takeIf { it.isPartial }?.text }

/** Reads the contract's event streams, which the generated calls can describe but not read. */
internal class Streams(private val base: HttpUrl, http: OkHttpClient) {
    // The server writes a comment every 5 s, so a connection that is idle for longer is dead.
    private val sources = EventSources.createFactory(http.newBuilder().readTimeout(20, TimeUnit.SECONDS).build())

    inline fun <reified T> buildRequest(call: RequestConfig<T>): Request =
        buildRequest(call, call.body?.let { json.encodeToString<T>(it) })

    fun buildRequest(call: RequestConfig<*>, body: String?): Request = Request.Builder()
        .url(base.newBuilder().addEncodedPathSegments(call.path.trimStart('/')).build())
        .method(call.method.name, body?.toRequestBody("application/json".toMediaType()))
        .apply { call.headers.forEach { (name, value) -> header(name, value) } }
        .build()

    /** Reads a turn that ends with its connection, so a dropped connection is an error. */
    fun readOnce(request: Request): Flow<AgentEvent> = readEvents(null, resumable = false) { request }

    /** Emits each event after [from] once, reconnecting as needed. [resume] builds the request for those after a cursor. */
    fun readEvents(from: String?, resumable: Boolean = true, resume: (cursor: String?) -> Request): Flow<AgentEvent> = flow {
        var cursor = from
        var finished: AgentEvent.TurnFinishedWrapper? = null
        var backoff = Backoff(connected = from != null)
        while (true) {
            var failure: IOException? = null
            readFrames(resume(cursor)).catch { failure = it as? IOException ?: throw it }.collect { frame ->
                cursor = frame.id
                backoff = Backoff(connected = true)
                if (frame.type in knownEventTypes) {
                    val event = json.decodeFromString<AgentEvent>(frame.data)
                    finished = event as? AgentEvent.TurnFinishedWrapper
                    emit(event)
                }
            }
            val error = failure?.takeIf { finished == null } ?: break
            if (resumable) backoff.waitToRetry(error) else throw error
        }
        finished?.value?.error?.let { throw HearthException(0, it.code, it.detail) }
    }

    private class Frame(val id: String?, val type: String?, val data: String)

    /** The complete events of one connection. Only a 204 ends it without an exception. */
    private fun readFrames(request: Request): Flow<Frame> = callbackFlow {
        val listener = object : EventSourceListener() {
            override fun onEvent(eventSource: EventSource, id: String?, type: String?, data: String) {
                trySend(Frame(id, type, data))
            }

            override fun onClosed(eventSource: EventSource) {
                close(EOFException("The connection closed before the turn ended."))
            }

            override fun onFailure(eventSource: EventSource, t: Throwable?, response: Response?) {
                close(t.takeUnless { response?.code == 204 })
            }
        }
        val source = sources.newEventSource(request, listener)
        awaitClose(source::cancel)
    }.buffer(Channel.UNLIMITED)
}
