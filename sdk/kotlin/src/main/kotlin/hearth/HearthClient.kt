package hearth

import hearth.rest.apis.DirectApi
import hearth.rest.apis.OwnersApi
import hearth.rest.apis.ServerApi
import hearth.rest.apis.SessionsApi
import hearth.rest.apis.TurnsApi
import hearth.rest.models.Agent
import hearth.rest.models.AgentEvent
import hearth.rest.models.Content
import hearth.rest.models.GenerateRequest
import hearth.rest.models.IssuedToken
import hearth.rest.models.Options
import hearth.rest.models.SessionRequest
import hearth.rest.models.SessionSummary
import hearth.rest.models.SingleTurnRequest
import hearth.rest.models.Token
import hearth.rest.models.TokenRequest
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.job
import kotlinx.coroutines.launch
import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.serialization.json.JsonObject
import okhttp3.Call
import okhttp3.Callback
import okhttp3.Dispatcher
import okhttp3.HttpUrl.Companion.toHttpUrl
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.Response
import java.io.IOException
import java.util.concurrent.Executors
import java.util.concurrent.TimeUnit
import kotlin.time.Duration

/**
 * Talks to one Hearth server. Keep one for the app. Everything is safe to call from the main thread, and an error
 * response is a [HearthException]. [token] is null for a server that runs with `--no-auth`.
 */
class HearthClient(url: String, token: String?, http: OkHttpClient = OkHttpClient()) {
    private val httpClient = http.newBuilder()
        .dispatcher(createDispatcher())
        .readTimeout(0, TimeUnit.SECONDS) // the /wait routes send nothing for a whole turn
        .addInterceptor { chain ->
            val request = chain.request().newBuilder()
            if (token != null) request.header("Authorization", "Bearer ${token.trim()}")
            val response = chain.proceed(request.build())
            if (response.isSuccessful) response else throw response.use { it.toHearthException() }
        }
        .build()
    private val closeScope = CoroutineScope(SupervisorJob() + Dispatchers.IO)
    internal val streams = Streams(url.toHttpUrl(), httpClient)

    // Every route, as generated from the contract.
    val sessions = SessionsApi(url, httpClient)
    val turns = TurnsApi(url, httpClient)
    val direct = DirectApi(url, httpClient)
    val server = ServerApi(url, httpClient)
    val owners = OwnersApi(url, httpClient)

    init {
        json // configures the generated calls before their first use
    }

    /**
     * Opens a session and prefills its KV cache. [instructions] and [tools], when given, apply from the next turn on;
     * [history] is imported, and [agent] is that of a new session. The model never sees [metadata]. Without [approve], calls
     * that need approval are denied.
     */
    suspend fun getOrCreateSession(
        id: String,
        instructions: String? = null,
        tools: List<FunctionTool>? = null,
        history: List<Content>? = null,
        agent: String? = null,
        title: String? = null,
        metadata: JsonObject? = null,
        approve: Approver? = null,
    ): HearthSession {
        val request = SessionRequest(
            instructions = instructions,
            tools = tools?.map { it.declaration },
            history = history,
            agent = agent,
            title = title,
            metadata = metadata,
        )
        return importSession(id, json.encodeToString(request), tools.orEmpty(), approve)
    }

    /**
     * Creates a session from a document of [HearthSession.export], and can be repeated. The document declares the tools;
     * [tools] supplies their functions.
     */
    suspend fun importSession(
        id: String,
        document: String,
        tools: List<FunctionTool> = emptyList(),
        approve: Approver? = null,
    ): HearthSession {
        val call = sessions.getOrCreateSessionRequestConfig(validateSessionId(id), null)
        // The server would create an empty session.
        if (document.isBlank()) throw HearthException(400, "invalid_request", "The document to import is empty.")
        awaitPendingCloses() // an earlier close must not apply to the new session
        val created = executeRequest(streams.buildRequest(call, document)) { it.code == 201 }
        return HearthSession(this, id, created, Toolbox(turns, tools, approve))
    }

    /** Runs one turn that stores nothing. Cancelling the collector stops the model, and a dropped connection is an error. */
    fun runSingleTurn(
        text: String,
        instructions: String? = null,
        tools: List<FunctionTool> = emptyList(),
        options: Options? = null,
        responseSchema: JsonObject? = null,
        agent: String? = null,
        approve: Approver? = null,
    ): Flow<AgentEvent> {
        val request = SingleTurnRequest(
            text = text,
            instructions = instructions,
            tools = tools.map { it.declaration },
            options = options,
            responseSchema = responseSchema,
            agent = agent,
        )
        val events = streams.readOnce(streams.buildRequest(direct.runSingleTurnRequestConfig(request)))
        return Toolbox(turns, tools, approve).answerCalls(events, isOwner = true)
    }

    /** Makes one model call on the app's own contents. Calls are reported, never run. */
    fun generate(request: GenerateRequest): Flow<AgentEvent> =
        streams.readOnce(streams.buildRequest(direct.generateRequestConfig(request)))

    /** Emits the sessions, most recently used first; with [query], those whose title or messages match that text. */
    fun listSessions(query: String? = null): Flow<SessionSummary> = flow {
        awaitPendingCloses()
        var pageToken: String? = null
        do {
            val page = sessions.listSessions(pageToken = pageToken, q = query)
            page.sessions.forEach { emit(it) }
            pageToken = page.nextPageToken
        } while (pageToken != null)
    }

    /** The agents that the token may use. */
    suspend fun listAgents(): List<Agent> = server.listAgents().agents

    /** Returns once the session and all its state are gone. */
    suspend fun deleteSession(id: String): Unit = sessions.deleteSession(validateSessionId(id))

    /** Deletes every session of the token's owner. */
    suspend fun clearAllSessions(): Unit = sessions.clearAllSessions()

    /** With the main token, issues one that sees only the sessions of [owner]. No later call returns its secret. */
    suspend fun createToken(owner: String, agents: List<String>? = null, expiresIn: Duration? = null): IssuedToken {
        val seconds = expiresIn?.inWholeSeconds?.coerceAtMost(Int.MAX_VALUE.toLong())?.toInt()
        return owners.createToken(TokenRequest(owner = owner, agents = agents, expiresIn = seconds))
    }

    /** The unexpired issued tokens of one owner or of all. */
    suspend fun listTokens(owner: String? = null): List<Token> = owners.listTokens(owner).tokens

    /** Revokes a token and ends its streams. The owner's sessions stay. */
    suspend fun revokeToken(id: String): Unit = owners.revokeToken(id)

    /** Returns once the owner's tokens and sessions are gone. */
    suspend fun deleteOwner(owner: String): Unit = owners.deleteOwner(owner)

    /** For bodies that must not pass through the generated models, which drop what only a newer server knows. */
    internal suspend fun <T> executeRequest(request: Request, read: (Response) -> T): T =
        suspendCancellableCoroutine { continuation ->
            val call = httpClient.newCall(request)
            continuation.invokeOnCancellation { call.cancel() }
            call.enqueue(
                object : Callback {
                    override fun onFailure(call: Call, e: IOException) = continuation.resumeWith(Result.failure(e))

                    override fun onResponse(call: Call, response: Response) =
                        continuation.resumeWith(runCatching { response.use(read) })
                },
            )
        }

    private suspend fun awaitPendingCloses() = closeScope.coroutineContext.job.children.forEach { it.join() }

    internal fun closeInBackground(id: String): Job = closeScope.launch {
        try {
            sessions.closeSession(id)
        } catch (_: IOException) {
            // There is no caller to report to, and the server evicts the session eventually.
        }
    }
}

/** OkHttp's default of five requests a host would let open streams block their own tool results. */
private fun createDispatcher(): Dispatcher {
    val threads = Executors.newCachedThreadPool { Thread(it, "Hearth client").apply { isDaemon = true } }
    return Dispatcher(threads).apply {
        maxRequests = Int.MAX_VALUE
        maxRequestsPerHost = Int.MAX_VALUE
    }
}

/** Rejects the ids that would turn a URL into that of another route. The server validates all others. */
private fun validateSessionId(id: String): String {
    if (id !in listOf("", ".", "..")) return id
    throw HearthException(400, "invalid_session_id", "A session id is 1 to 128 of a-z A-Z 0-9 _ . - and is not . or ..")
}
