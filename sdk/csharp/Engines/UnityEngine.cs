using System;
using System.Collections.Generic;
using System.Linq;

// The members that the package uses, with the signatures of UnityCsReference 2021.3. Those with bodies are what tests run on.
namespace UnityEngine
{
    public enum RuntimePlatform { LinuxPlayer, WebGLPlayer }

    public enum RuntimeInitializeLoadType { BeforeSceneLoad, SubsystemRegistration }

    public enum HideFlags { None, HideInHierarchy }

    public enum EventType { Layout }

    public class Object
    {
        public HideFlags hideFlags { get; set; }

        public static void Destroy(Object obj) { }

        public static void DontDestroyOnLoad(Object target) { }
    }

    public sealed class GameObject : Object
    {
        public GameObject(string name, params Type[] components) =>
            Components = components.Select(type => (Component)Activator.CreateInstance(type)).Select(component => { component.gameObject = this; return component; }).ToList();

        internal List<Component> Components { get; }

        public T GetComponent<T>() => Components.OfType<T>().FirstOrDefault();
    }

    public class Component : Object
    {
        public GameObject gameObject { get; internal set; } = null!;

        public T GetComponent<T>() => gameObject.GetComponent<T>();

        public T GetComponentInParent<T>(bool includeInactive) => GetComponent<T>();
    }

    public class MonoBehaviour : Component { }

    public static class Application
    {
        public static RuntimePlatform platform { get; set; }
    }

    public static class Debug
    {
        public static List<string> Lines { get; } = new();

        public static void Log(object message) => Lines.Add($"{message}");

        public static void LogWarning(object message) => Log(message);

        public static void LogError(object message, Object context) => Log(message);

        public static void LogException(Exception exception) => Log(exception);
    }

    public struct Rect
    {
        public Rect(float x, float y, float width, float height) { }
    }

    public sealed class Event
    {
        public static Event current { get; } = new();

        public EventType type { get; }
    }

    public class GUIContent
    {
        public GUIContent(string text, string tooltip) { }
    }

    public sealed class GUIStyle
    {
        public bool richText { get; set; }
    }

    public sealed class GUISkin
    {
        public GUIStyle label { get; } = new();
    }

    public static class GUI
    {
        public static GUISkin skin { get; } = new();

        public static void Label(Rect position, string text) { }

        public static bool Button(Rect position, string text) => false;

        public static string TextField(Rect position, string text, int maxLength) => text;

        public static string TextArea(Rect position, string text) => text;
    }

    public static class GUILayout
    {
        public static bool Button(string text) => false;
    }

    [AttributeUsage(AttributeTargets.Field)]
    public sealed class SerializeField : Attribute { }

    [AttributeUsage(AttributeTargets.Field)]
    public sealed class TooltipAttribute : Attribute
    {
        public TooltipAttribute(string tooltip) { }
    }

    [AttributeUsage(AttributeTargets.Class)]
    public sealed class DisallowMultipleComponent : Attribute { }

    [AttributeUsage(AttributeTargets.Class)]
    public sealed class RequireComponent : Attribute
    {
        public RequireComponent(Type requiredComponent) { }
    }

    [AttributeUsage(AttributeTargets.Class)]
    public sealed class AddComponentMenu : Attribute
    {
        public AddComponentMenu(string menuName) { }
    }

    [AttributeUsage(AttributeTargets.Class)]
    public sealed class DefaultExecutionOrder : Attribute
    {
        public DefaultExecutionOrder(int order) { }
    }

    [AttributeUsage(AttributeTargets.Method)]
    public sealed class RuntimeInitializeOnLoadMethodAttribute : Attribute
    {
        public RuntimeInitializeOnLoadMethodAttribute(RuntimeInitializeLoadType loadType) { }
    }
}

namespace UnityEngine.Scripting
{
    [AttributeUsage(AttributeTargets.Assembly)]
    public sealed class AlwaysLinkAssemblyAttribute : Attribute { }
}
