package hearth

import hearth.rest.models.AgentEvent
import hearth.rest.models.Outcome
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.flow.collect
import kotlinx.coroutines.flow.last
import kotlinx.coroutines.launch
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import kotlinx.serialization.json.JsonNull
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.json.jsonObject
import kotlinx.serialization.json.jsonPrimitive
import java.io.Closeable
import kotlin.test.AfterTest
import kotlin.test.Test
import kotlin.test.assertEquals

private const val TOKEN = "kotlin-test-token"

/** The program that an environment variable names. It prints its URL, and exits when its stdin closes. */
private class Program(variable: String, vararg args: String) : Closeable {
    private val path = checkNotNull(System.getenv(variable)) { "Set $variable to the program's absolute path." }
    private val process = ProcessBuilder(path, *args).redirectError(ProcessBuilder.Redirect.INHERIT).start()
    private val readyLine = checkNotNull(process.inputStream.bufferedReader().readLine()) { "$path printed no ready line." }
    val url: String = json.parseToJsonElement(readyLine).jsonObject.getValue("url").jsonPrimitive.content

    override fun close() {
        process.outputStream.close()
        process.waitFor()
    }
}

/** Coroutine cancellation against the real binary. sdk/conformance covers the behaviour that all SDKs share. */
class CancellationTest {
    private val engine = Program("HEARTH_TEST_MOCK")
    private val server = Program(
        "HEARTH_TEST_BIN",
        "--addr=127.0.0.1:0",
        "--token=$TOKEN",
        "--engine-url=${engine.url}",
        "--model=mock",
        "--log-level=error",
        "--exit-with-stdin",
    )
    private val client = HearthClient(server.url, TOKEN)

    @AfterTest
    fun stopPrograms() = listOf(server, engine).forEach { it.close() }

    private fun runWithTimeout(steps: suspend CoroutineScope.() -> Unit): Unit = runBlocking { withTimeout(30_000, steps) }

    @Test
    fun `cancelling a turn cancels its suspended approver`() = runWithTimeout {
        val approvalRequested = CompletableDeferred<Unit>()
        val pay = FunctionTool("pay", "Pays.", needsApproval = true) { JsonNull }
        val session = client.getOrCreateSession("shop", tools = listOf(pay)) {
            approvalRequested.complete(Unit)
            awaitCancellation()
        }
        val last = async { session.run("call pay {}").last() }
        approvalRequested.await()
        client.turns.cancelTurn(session.id, checkNotNull(session.get().activeTurn).turnId)
        assertEquals(Outcome.CANCELLED, (last.await() as AgentEvent.TurnFinishedWrapper).value.status)
    }

    @Test
    fun `a tool's result is posted although the collector is cancelled`() = runWithTimeout {
        lateinit var collector: Job
        val pay = FunctionTool("pay", "Pays.") {
            collector.cancel()
            JsonPrimitive("paid")
        }
        val session = client.getOrCreateSession("shop", tools = listOf(pay))
        collector = launch { session.run("call pay {}").collect() }
        collector.join()
        val turnId = checkNotNull(session.get().history.first().turnId)
        assertEquals("Result: paid", client.turns.getTurn(session.id, turnId, wait = 10.0).text)
    }
}
